#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <thread>

namespace taskbag::client {

// Runs users' callbacks in order on a thread of its own, so that one which blocks holds up no connection.
// The thread starts with the first callback. Safe across threads.
class Courier {
 public:
  Courier();
  ~Courier();

  void post(std::function<void()> callback);
  // Waits for the callbacks so far, unless one of them is the caller. Later ones run where they are posted.
  void finish();

 private:
  struct Round;
  std::shared_ptr<Round> round_;  // Shared with the thread, which may outlive this.
  std::thread thread_;
};

}  // namespace taskbag::client
