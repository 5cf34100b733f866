#include "client/loop_thread.h"

#include <utility>

#include "os/clock.h"

namespace taskbag::client {

namespace {

// The loop lies idle for up to twice this long after a guest has left, in case it comes back.
constexpr Duration absence = std::chrono::milliseconds(4);

}  // namespace

LoopThread::LoopThread(net::Loop& loop) : loop_(loop), thread_([this] { serve(); }) {}

LoopThread::~LoopThread() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  guest_left_.notify_one();
  loop_.stop();
  thread_.join();
}

bool LoopThread::visit(const std::function<bool()>& done) {
  if (std::thread::id nobody; !guest_.compare_exchange_strong(nobody, std::this_thread::get_id())) return false;
  loop_.run_until(done);
  const std::scoped_lock lock(mutex_);
  guest_ = std::thread::id();
  ++visits_;
  if (is_asleep_ || is_summoned_) guest_left_.notify_one();
  return true;
}

bool LoopThread::visit_for(Duration time, const std::function<bool()>& done) {
  {
    const std::scoped_lock lock(loop_.mutex());
    visit_end_ = os::uptime() + time;
    tick_.within(time);
  }
  return visit([&] { return done() || os::uptime() >= visit_end_.load(); });
}

// A guest looks at the clock only after a handler. Setting the timer anew for each visit would cost a system call.
void LoopThread::tick() {
  if (const Duration left = visit_end_.load() - os::uptime(); left > Duration()) return tick_.after(left);
  nudge();
}

void LoopThread::nudge() {
  const std::thread::id guest = guest_;
  if (guest != std::thread::id() && guest != std::this_thread::get_id()) loop_.post([] {});
}

void LoopThread::summon() {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(is_summoned_, true)) guest_left_.notify_one();
}

void LoopThread::serve() {
  do {
    loop_.run_until([&] { return guest_ != std::thread::id(); });
    nudge();  // This thread may have run the handler that was meant to wake the guest.
  } while (stand_by());
}

// Returns once no guest has been there for a while. During one long visit it sleeps, so an idle program stays idle.
bool LoopThread::stand_by() {
  std::unique_lock lock(mutex_);
  while (!is_stopping_) {
    const std::uint64_t seen = visits_;
    const auto is_wanted = [&] { return is_stopping_ || (is_summoned_ && guest_ == std::thread::id()); };
    if (guest_left_.wait_for(lock, absence, is_wanted)) break;
    if (visits_ != seen) continue;
    if (guest_ == std::thread::id()) break;
    is_asleep_ = true;
    guest_left_.wait(lock, [&] { return visits_ != seen || is_stopping_; });
    is_asleep_ = false;
  }
  is_summoned_ = false;
  return !is_stopping_;
}

}  // namespace taskbag::client
