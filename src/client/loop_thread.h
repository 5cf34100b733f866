#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>

#include "net/loop.h"

namespace taskbag::client {

// Runs a loop in the background, but makes way for a thread that is waiting for the loop's news anyway. That saves
// waking one thread from another, which takes a tenth as long as a sync of the disk.
class LoopThread {
 public:
  explicit LoopThread(net::Loop& loop);
  ~LoopThread();

  // Runs the loop on the calling thread until `done` holds. False, at once, if another thread is doing so.
  // Whoever makes `done` hold must then call nudge().
  bool visit(const std::function<bool()>& done);
  // The same, but it also ends after `time`.
  bool visit_for(Duration time, const std::function<bool()>& done);
  void nudge();
  bool is_visited_by_caller() const { return guest_ == std::this_thread::get_id(); }
  // For a pool of threads: waits until `has_work`, which needs the lock. One of them visits meanwhile, so that it can
  // start on what arrives without being woken by another. The others wait for `arrived`.
  template <class Condition>
  void await(std::unique_lock<std::mutex>& lock, std::condition_variable& arrived, Condition has_work) {
    while (!has_work()) {
      lock.unlock();
      const bool has_visited = visit([&] {
        const std::scoped_lock looking(*lock.mutex());
        return has_work();
      });
      lock.lock();
      if (!has_visited && !has_work()) arrived.wait(lock);
    }
  }
  // Has the background thread take the loop back now, or as soon as the guest has left.
  void summon();

 private:
  void serve();
  bool stand_by();
  void tick();

  net::Loop& loop_;
  std::atomic<std::thread::id> guest_;
  std::atomic<Duration> visit_end_{};
  net::Timer tick_{loop_, [this] { tick(); }};
  std::mutex mutex_;
  std::condition_variable guest_left_;
  std::uint64_t visits_ = 0;
  bool is_asleep_ = false;
  bool is_summoned_ = false;
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
};

}  // namespace taskbag::client
