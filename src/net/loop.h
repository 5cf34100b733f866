#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <mutex>

#include "taskbag/units.h"

// An event loop. These classes keep Asio, which is slow to compile, inside one source file.
// Each must be destroyed before its loop, may be destroyed from any handler, and calls nothing afterwards.
namespace taskbag::net {

class Loop {
 public:
  Loop();
  ~Loop();

  // Runs handlers until `done` holds, or until stop(). What a handler throws comes out here.
  void run_until(const std::function<bool()>& done);
  void run();

  // These two are safe from any thread.
  void post(std::function<void()> handler);
  void stop();

  // Held while a handler runs. Another thread that holds it may use the loop's objects as a handler would.
  std::mutex& mutex();

 private:
  friend class Timer;
  friend class Watch;
  friend class Signals;
  struct State;
  std::unique_ptr<State> state_;
};

class Timer {
 public:
  Timer(Loop& loop, std::function<void()> handler);
  ~Timer();

  // Calls the handler once, after `delay`, in place of any call that was pending.
  void after(Duration delay);
  // The same, unless a call is pending by then anyway.
  void within(Duration delay);
  void cancel();
  bool pending() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Calls a handler for as long as a descriptor is readable or writable. The descriptor must outlive the watch.
class Watch {
 public:
  Watch(Loop& loop, int fd, std::function<void()> on_readable, std::function<void()> on_writable = {});
  ~Watch();

  void reading(bool wanted);  // On at first.
  void writing(bool wanted);  // Off at first.

 private:
  struct State;
  std::shared_ptr<State> state_;
};

class Signals {
 public:
  Signals(Loop& loop, std::initializer_list<int> signals, std::function<void(int)> handler);
  ~Signals();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace taskbag::net
