#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <thread>

#include "taskbag/future.h"

namespace taskbag::client {

// Stands between promises and whoever settles them. It runs users' callbacks in order on a thread of its own, which
// starts with the first, so that one which blocks holds up no connection. Safe across threads.
class Courier {
 public:
  // Optional: how to fetch news sooner for those who expect it.
  struct Source {
    // In the background.
    std::function<void()> hurry;
    // On the thread of the only one who expects any.
    std::function<void(const Promise&, Duration timeout)> attend;
  };

  Courier();
  ~Courier();

  // Waits for the calls of the last source to return.
  void set_source(Source source);
  // A thread is about to wait for the promise, or with no timeout a callback is. end_expecting() follows.
  void expect(const Promise& promise, Duration timeout);
  bool is_expecting() const { return expecting_ > 0; }
  void end_expecting() { --expecting_; }

  void post(std::function<void()> callback);
  // Waits for the callbacks so far, unless one of them is the caller. Later ones run where they are posted.
  void finish();

 private:
  struct Round;
  std::shared_ptr<Round> round_;  // Shared with the thread, which may outlive this.
  std::thread thread_;
  std::atomic<std::size_t> expecting_ = 0;
  std::shared_mutex source_mutex_;
  Source source_;
};

}  // namespace taskbag::client
