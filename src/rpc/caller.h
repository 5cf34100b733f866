#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include <condition_variable>
#include <mutex>
#include <thread>

#include "client/courier.h"
#include "taskbag/rpc/client.h"

namespace taskbag::rpc {

// A client's open calls, on any transport. Each ends once: with its first answer, or at its deadline. It decides what
// is sent again, and learns and forgets tokens. Safe across threads.
class Caller final : private Route::Listener {
 public:
  explicit Caller(Transport& transport);
  // Waits for the open calls, and their callbacks.
  ~Caller() override;

  // The callbacks of interceptors have a thread of their own, so that a user's callback can wait for what they settle.
  Reply call(Call call, bool is_intercepted);
  // What the interceptors have made of a call, with callbacks on the user's thread again.
  Reply pass_on(Reply intercepted);

 private:
  struct Open {
    Call call;
    Reply reply;
    Duration deadline{};
    std::uint64_t order = 0;
    std::string why_held;  // Empty while it is on its way.
    bool went_by_token = false;
    std::uint32_t losses = 0;  // Servers or connections that were lost with it.
  };

  // What is decided under the lock, and told after it.
  struct Failures : std::vector<std::pair<Reply, std::exception_ptr>> {
    Failures() = default;
    Failures(const Failures&) = delete;
    ~Failures();
  };

  void answered(std::uint64_t id, Answer&& answer) override;
  void broken(const std::string& why) override;
  void reachable() override;

  // These need the lock, and take a call that is not in the table.
  void send(Open&& open, Duration now, Failures& failures, bool can_gather = false);
  void hold(Open&& open, std::string why);
  void react(Open&& open, const Answer& answer, Failures& failures);
  void fail(Open& open, std::exception_ptr error, Failures& failures);
  void count_out(const Open& open);
  template <class Condition>
  std::vector<Open> extract(Condition condition);

  void attend(const Promise& reply, Duration timeout);
  void hurry();
  void watch_deadlines();

  std::mutex mutex_;
  std::condition_variable changed_;
  boost::unordered_flat_map<std::uint64_t, Open> open_;
  boost::unordered_flat_map<std::string, std::string> tokens_;  // By full name.
  std::shared_ptr<const Target> last_target_;
  std::string_view last_token_;
  std::size_t open_bytes_ = 0;
  std::uint64_t next_id_ = 1;
  std::vector<const Promise*> gathered_;  // Those that the route may not have sent.
  Duration hurry_at_ = forever;
  Duration next_look_ = forever;
  Duration wake_at_{};  // When the watcher will look at these two again.
  bool is_closing_ = false;
  std::shared_ptr<client::Courier> courier_ = std::make_shared<client::Courier>();
  std::shared_ptr<client::Courier> interceptors_courier_ = std::make_shared<client::Courier>();
  std::unique_ptr<Route> route_;
  std::thread watcher_;
};

}  // namespace taskbag::rpc
