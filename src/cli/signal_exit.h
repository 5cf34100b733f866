#pragma once

#include <functional>
#include <thread>

namespace taskbag::cli {

// Makes SIGINT, SIGTERM and SIGHUP end the process. Commands that have more to do on one of them replace its handler.
void exit_on_signals();
// Their handler. It may return before the process ends.
void exit_by_signal(int signal);

// While this lives, such an end first runs the function, on a thread of its own. A second signal does not wait for it.
// A process has one at a time.
class BeforeSignalExit {
 public:
  explicit BeforeSignalExit(std::function<void()> last_act);
  BeforeSignalExit(const BeforeSignalExit&) = delete;
  BeforeSignalExit& operator=(const BeforeSignalExit&) = delete;
  ~BeforeSignalExit();

 private:
  std::thread thread_;
};

}  // namespace taskbag::cli
