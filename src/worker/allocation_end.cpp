#include "worker/allocation_end.h"

#include <csignal>

#include "os/clock.h"

namespace taskbag::worker {

namespace {

using namespace std::chrono_literals;

constexpr Duration doubt_after_signal = 2s;
constexpr Duration doubt_after_exit = 250ms;  // It may have caught the signal.

bool may_be_signalled(const pb::Result& result) {
  return result.state() == pb::FAILED && (result.cause() == pb::SIGNAL || result.cause() == pb::EXIT_STATUS);
}

}  // namespace

AllocationEnd::AllocationEnd(net::Loop& loop, std::optional<Duration> ends_at, Deliver deliver,
                             std::function<void()> on_release)
    : deliver_(std::move(deliver)), on_release_(std::move(on_release)), next_(loop, [this] { release(); }) {
  if (ends_at) lifetime_ = *ends_at - os::uptime();
}

void AllocationEnd::pass(Ticket ticket, pb::Report::Event event) {
  if (has_come_ || !may_be_signalled(event.ended())) return deliver(ticket, std::move(event));
  const int signal = event.ended().exit() - 128;
  const Duration doubt = signal == SIGTERM || signal == SIGKILL ? doubt_after_signal : doubt_after_exit;
  held_.emplace(os::uptime() + doubt, std::pair(ticket, std::move(event)));
  next_.within(doubt);
}

void AllocationEnd::has_come() {
  has_come_ = true;
  next_.after({});
}

void AllocationEnd::release() {
  while (!held_.empty() && (has_come_ || held_.begin()->first <= os::uptime())) {
    auto [ticket, event] = std::move(held_.extract(held_.begin()).mapped());
    deliver(ticket, std::move(event));
  }
  if (!held_.empty()) next_.after(held_.begin()->first - os::uptime());
  on_release_();
}

void AllocationEnd::deliver(Ticket ticket, pb::Report::Event event) {
  if (has_come_ && may_be_signalled(event.ended())) event.mutable_ended()->set_state(pb::LOST);
  if (const pb::Result& result = event.ended(); result.state() == pb::LOST && lifetime_) {
    // Another allocation like this one would hardly do.
    event.mutable_ended()->set_is_final(Duration(result.ended() - result.started()) > *lifetime_ * 3 / 4);
  }
  deliver_(ticket, std::move(event));
}

}  // namespace taskbag::worker
