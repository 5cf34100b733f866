#include "net/loop.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

namespace taskbag::net {

namespace asio = boost::asio;
using Code = boost::system::error_code;

struct Loop::State {
  std::mutex mutex;
  asio::io_context context;
  asio::executor_work_guard<asio::io_context::executor_type> work{context.get_executor()};
};

Loop::Loop() : state_(std::make_unique<State>()) {}
Loop::~Loop() = default;

void Loop::run_until(const std::function<bool()>& done) {
  while (!done() && state_->context.run_one() > 0) {
  }
}

void Loop::run() { state_->context.run(); }

void Loop::post(std::function<void()> handler) {
  asio::post(state_->context, [&mutex = state_->mutex, handler = std::move(handler)] {
    const std::scoped_lock lock(mutex);
    handler();
  });
}

void Loop::stop() { state_->context.stop(); }

std::mutex& Loop::mutex() { return state_->mutex; }

struct Timer::State {
  std::mutex& mutex;
  asio::steady_timer timer;
  std::function<void()> handler;
  std::uint64_t setting = 0;  // A wait that has completed cannot be cancelled, so it checks that it is still wanted.
  bool pending = false;
};

Timer::Timer(Loop& loop, std::function<void()> handler)
    : state_(
          std::make_shared<State>(State{loop.mutex(), asio::steady_timer(loop.state_->context), std::move(handler)})) {}

Timer::~Timer() { cancel(); }

void Timer::after(Duration delay) {
  constexpr Duration longest = std::chrono::years(100);  // Longer ones overflow the clock's nanoseconds.
  state_->pending = true;
  state_->timer.expires_after(std::min(delay, longest));
  state_->timer.async_wait([state = state_, setting = ++state_->setting](Code) {
    const std::scoped_lock lock(state->mutex);
    if (setting != state->setting) return;
    state->pending = false;
    state->handler();
  });
}

void Timer::within(Duration delay) {
  const auto left = state_->timer.expiry() - std::chrono::steady_clock::now();
  if (!state_->pending || std::chrono::duration_cast<Duration>(left) > delay) after(delay);
}

void Timer::cancel() {
  if (!std::exchange(state_->pending, false)) return;
  ++state_->setting;
  state_->timer.cancel();
}

bool Timer::pending() const { return state_->pending; }

struct Watch::State : std::enable_shared_from_this<State> {
  struct Direction {
    asio::posix::descriptor_base::wait_type type;
    std::function<void()> handler;
    bool wanted = false;
    bool waiting = false;
  };

  State(Loop& loop, int fd) : mutex(loop.mutex()), descriptor(loop.state_->context, fd) {}

  void want(Direction& direction, bool wanted) {
    direction.wanted = wanted;
    if (!wanted || std::exchange(direction.waiting, true)) return;
    descriptor.async_wait(direction.type, [self = shared_from_this(), &direction](Code) {
      const std::scoped_lock lock(self->mutex);
      try {
        if (direction.wanted) direction.handler();
      } catch (...) {
        self->wait_again(direction);
        throw;
      }
      self->wait_again(direction);
    });
  }

  void wait_again(Direction& direction) {
    direction.waiting = false;
    want(direction, direction.wanted);
  }

  std::mutex& mutex;
  asio::posix::stream_descriptor descriptor;
  Direction read{asio::posix::descriptor_base::wait_read};
  Direction write{asio::posix::descriptor_base::wait_write};
};

Watch::Watch(Loop& loop, int fd, std::function<void()> on_readable, std::function<void()> on_writable)
    : state_(std::make_shared<State>(loop, fd)) {
  state_->read.handler = std::move(on_readable);
  state_->write.handler = std::move(on_writable);
  reading(true);
}

Watch::~Watch() {
  state_->read.wanted = state_->write.wanted = false;
  state_->descriptor.release();
}

void Watch::reading(bool wanted) { state_->want(state_->read, wanted); }
void Watch::writing(bool wanted) { state_->want(state_->write, wanted); }

struct Signals::State : std::enable_shared_from_this<State> {
  explicit State(Loop& loop) : mutex(loop.mutex()), set(loop.state_->context) {}

  void wait() {
    set.async_wait([self = shared_from_this()](Code, int signal) {
      const std::scoped_lock lock(self->mutex);
      if (!self->wanted) return;
      self->wait();
      self->handler(signal);
    });
  }

  std::mutex& mutex;
  asio::signal_set set;
  std::function<void(int)> handler;
  bool wanted = true;
};

Signals::Signals(Loop& loop, std::initializer_list<int> signals, std::function<void(int)> handler)
    : state_(std::make_shared<State>(loop)) {
  state_->handler = std::move(handler);
  for (const int signal : signals) state_->set.add(signal);
  state_->wait();
}

Signals::~Signals() {
  Code ignored;
  state_->wanted = false;
  state_->set.clear(ignored);
  state_->set.cancel(ignored);
}

}  // namespace taskbag::net
