#include "cli/signal_exit.h"

#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "cli/command.h"

namespace taskbag::cli {

namespace {

// A signal handler can reach nothing but globals.
struct Relay {
  std::atomic<bool> is_armed = false;  // Whoever disarms it wakes the thread.
  std::atomic<int> signal = 0;
  sem_t wake{};
} relay;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

void end_by(int signal) {
  if (signal == SIGINT) ::_exit(static_cast<int>(Exit::interrupted));
  static_cast<void>(std::signal(signal, SIG_DFL));
  static_cast<void>(std::raise(signal));
}

}  // namespace

void exit_by_signal(int signal) {
  if (relay.is_armed.exchange(false)) {
    relay.signal = signal;
    ::sem_post(&relay.wake);
  } else {
    end_by(signal);
  }
}

void exit_on_signals() {
  static_cast<void>(std::signal(SIGINT, exit_by_signal));
  static_cast<void>(std::signal(SIGTERM, exit_by_signal));
  if (std::signal(SIGHUP, exit_by_signal) == SIG_IGN) static_cast<void>(std::signal(SIGHUP, SIG_IGN));  // Under nohup.
}

BeforeSignalExit::BeforeSignalExit(std::function<void()> last_act) {
  ::sem_init(&relay.wake, 0, 0);
  thread_ = std::thread([last_act = std::move(last_act)] {
    while (::sem_wait(&relay.wake) != 0) {
    }
    if (relay.signal == 0) return;
    last_act();
    end_by(relay.signal);
  });
  relay.is_armed = true;
}

BeforeSignalExit::~BeforeSignalExit() {
  if (relay.is_armed.exchange(false)) ::sem_post(&relay.wake);
  thread_.join();
  ::sem_destroy(&relay.wake);
}

}  // namespace taskbag::cli
