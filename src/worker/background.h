#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>

namespace taskbag::worker {

// Does slow work in order, on a thread that starts when it is first needed. Destroying it abandons what is left.
class Background {
 public:
  using Work = std::function<void(const std::stop_token&)>;

  void add(Work work);

 private:
  void run(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any added_;
  std::deque<Work> waiting_;
  std::jthread thread_;
};

}  // namespace taskbag::worker
