#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "taskbag/units.h"

namespace taskbag::cluster {

// Takes a blocking step again and again on a thread of its own, with a rest after each, until a step returns false.
class Routine {
 public:
  Routine(Duration rest, std::function<bool()> step)
      : thread_([this, rest, step = std::move(step)](const std::stop_token& stop) {
          while (!stop.stop_requested() && step()) {
            std::unique_lock lock(mutex_);
            woken_.wait_for(lock, stop, rest, [&] { return is_hurried_; });
            is_hurried_ = false;
          }
        }) {}

  // Cuts the present or the next rest short.
  void hurry() {
    const std::scoped_lock lock(mutex_);
    is_hurried_ = true;
    woken_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any woken_;
  bool is_hurried_ = false;
  std::jthread thread_;
};

}  // namespace taskbag::cluster
