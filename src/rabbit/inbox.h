#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <set>
#include <string>

#include "client/loop_thread.h"
#include "rabbit/subscriptions.h"

namespace taskbag::rabbit {

// Half of the shortest consumer_timeout that RabbitMQ supports.
inline constexpr Duration longest_hold = std::chrono::seconds(30);

// Prefetches calls or tasks for a pool of threads. A broker cannot call back what it has delivered, so the inbox itself
// gives back what is stuck behind slow work, and then takes only a little until its threads have time again.
// All but the constructor need the loop's mutex, and `lock` holds that.
class Inbox {
 public:
  struct Size {
    std::uint32_t threads = 1;
    std::uint32_t prefetch = 1;  // Of each queue.
  };
  struct Handlers {
    Subscriptions::Declare declare;
    std::function<bool(Held&)> admits;  // If not, it has dealt with it.
    std::function<void(Held&&)> give_back;
    std::function<void()> on_open;      // Optional.
    std::function<void()> on_tick;      // Optional. Called many times a second while anything is held.
    bool loses_when_cancelled = false;  // What a consumer held, once the broker has cancelled it.
  };
  using Running = std::list<Held>;

  // The thread, which runs the loop, is not used before it does.
  Inbox(net::Loop& loop, client::LoopThread& thread, Connection& connection, Size size, Handlers handlers);

  Channel& channel() { return subscriptions_.channel(); }
  Running& running() { return running_; }
  bool has_waiting() const { return !waiting_.empty(); }
  bool is_narrowed() const { return !narrowed_.empty(); }
  // Whether the last piece of work took less time than waking a thread is worth.
  bool was_brief() const { return was_brief_; }

  void listen(std::unique_lock<std::mutex>& lock, const std::string& queue, Duration patience);
  // For the connection's `on_read`.
  void wake();

  // Waits for the next one, which is among the running until end(). Empty after close().
  std::optional<Running::iterator> start(std::unique_lock<std::mutex>& lock);
  Held end(Running::iterator held, Duration time_taken);

  void close();
  // Closes, and gives back all that waits.
  void drain(std::unique_lock<std::mutex>& lock);

 private:
  void receive(Held&& held);
  void surrender(std::string_view consumer);
  void tick();
  void look_for_idle_peers();
  void narrow(const std::string& queue);
  void give_back(const std::function<bool(const Held&)>& is_chosen);

  client::LoopThread& thread_;
  Connection& connection_;
  const Size size_;
  const Handlers handlers_;
  Subscriptions subscriptions_;
  std::list<Held> waiting_;
  Running running_;
  std::set<std::string> narrowed_;
  std::set<std::string> looked_at_;
  Duration next_look_{};
  unsigned idle_ticks_ = 0;
  bool has_started_ = false;
  bool was_brief_ = false;
  bool has_reader_ = false;
  std::atomic<bool> has_news_ = false;
  std::atomic<bool> is_closed_ = false;
  std::condition_variable news_;
  net::Timer tick_;
};

}  // namespace taskbag::rabbit
