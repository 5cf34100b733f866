#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "bag/id_set.h"
#include "client/loop_thread.h"
#include "client/session.h"
#include "taskbag/client.h"

namespace taskbag::client {

pb::Put empty_put(std::string_view queue, const PutOptions& options);
void add_lease(bag::Numbers& spans, const Lease& lease);
void add_results(pb::Settle& settle, QueueTaskId id, const Results& results);

// A session with a thread of its own, for callers that block, and the queue leases that it holds.
// Everything but lock() and thread() needs the lock, which the handlers already have.
class Connection {
 public:
  using Lock = std::unique_lock<std::mutex>;

  struct Handlers {
    // On each new connection, once the server knows which leases are held: the place to ask for tasks again.
    std::function<void(const pb::Leases& outdated)> on_ready;
    Session::Callback on_push;
    // Optional: the session has given up.
    std::function<void(const Error&)> on_failure;
  };

  // Returns once it is connected.
  Connection(Address address, Handlers handlers);

  Lock lock() { return Lock(loop_.mutex()); }
  Session& session() { return session_; }
  net::Loop& loop() { return loop_; }
  LoopThread& thread() { return *thread_; }

  // False if the time ran out. Throws if the session gives up meanwhile; the next call then tries anew.
  bool wait(Lock& lock, const std::function<bool()>& done, Duration timeout = forever);
  void notify() { changed_.notify_all(); }
  // Empty if the time ran out, though the request may still take effect.
  std::optional<pb::Reply> call(Lock& lock, pb::Request request, Duration timeout);
  std::uint64_t failures() const { return failures_; }
  const Error& last_failure() const { return *last_failure_; }

  // Makes this a holder of leases, if it is not one yet.
  void join(const std::string& name = {}, const std::string& group = {});
  bool is_ready() const { return session_.connected() && is_ready_; }
  void consume(const std::string& queue, std::uint64_t credit, std::uint32_t threads, Session::Callback callback = {});
  void stop_consuming(const std::string& queue, Session::Callback callback = {});
  // The answer is the number of leases that were outdated.
  void settle(pb::Settle settle, Session::Callback callback = {});
  void give_back(const std::string& queue, const bag::Numbers& spans);

 private:
  void on_connect();
  void on_push(pb::Reply& reply);
  void on_failure(const Error& error);
  void fail_instead(const std::string& queue, const bag::Numbers& spans, const std::string& why);
  void forget(const std::string& queue, const bag::Numbers& spans);

  Handlers handlers_;
  net::Loop loop_;
  Session session_;
  std::condition_variable changed_;
  std::uint64_t failures_ = 0;
  std::optional<Error> last_failure_;
  std::optional<pb::Holder> holder_;
  bool is_running_ = false;
  bool is_ready_ = false;
  std::map<std::pair<std::string, std::uint32_t>, bag::IdSet> leases_;  // By queue and attempt.
  std::optional<LoopThread> thread_;
};

}  // namespace taskbag::client
