#include "server/borrowers.h"

#include <fmt/core.h>

#include "os/clock.h"
#include "os/text.h"

namespace taskbag::server {

namespace {

constexpr Duration longest_lease = std::chrono::hours(24);
constexpr Duration noticeable_pause = std::chrono::milliseconds(250);

}  // namespace

Borrowers::Borrowers(Context& context, std::function<void(ClientId)> on_overdue)
    : context_(context), on_overdue_(std::move(on_overdue)), check_(context.loop, [this] { end_overdue(); }) {
  for (const auto& [id, holder] : context_.bag().holders()) {
    if (is_borrower(holder)) allow(id, std::max(Duration(holder.profile.lease()), 2 * limits::rejoin));
  }
}

const Borrowers::Wait* Borrowers::wait_of(ClientId borrower) const {
  const auto found = waits_.find(borrower);
  return found != waits_.end() ? &found->second : nullptr;
}

std::vector<ClientId> Borrowers::waiting_through(ClientId client) const {
  std::vector<ClientId> borrowers;
  for (const auto& [borrower, wait] : waits_) {
    if (wait.client == client) borrowers.push_back(borrower);
  }
  return borrowers;
}

void Borrowers::lend(ClientId borrower, Duration lease) {
  allow(borrower, lease);
  const bag::Holder* known = context_.bag().holder(borrower);
  if (known != nullptr && known->profile.lease() == lease.count()) return;
  pb::Record record;
  record.mutable_joined()->set_id(number(borrower));
  record.mutable_joined()->mutable_holder()->set_lease(lease.count());
  context_.ledger.record(std::move(record));
}

void Borrowers::leave_if_idle(ClientId borrower) {
  if (!context_.bag().holder(borrower)->queues.empty()) return;
  by_deadline_.erase({deadlines_.extract(borrower).mapped(), borrower});
  pb::Record record;
  record.set_left(number(borrower));
  context_.ledger.record(std::move(record));
}

void Borrowers::allow(ClientId borrower, Duration time) {
  Duration& deadline = deadlines_[borrower];
  by_deadline_.erase({deadline, borrower});
  deadline = os::uptime() + time;
  by_deadline_.emplace(deadline, borrower);
  check_.within(time);
}

void Borrowers::end_overdue() {
  context_.ledger.tick();
  const Duration now = os::uptime();
  while (!by_deadline_.empty() && by_deadline_.begin()->first <= now) {
    const auto [deadline, borrower] = *by_deadline_.begin();
    // If it is this server that was paused or busy, an extension may be waiting to be read.
    if (now - deadline > noticeable_pause && !was_away_) {
      was_away_ = true;
      check_.after(limits::rejoin);
      return context_.wake();
    }
    on_overdue_(borrower);
    leave_if_idle(borrower);
  }
  was_away_ = false;
  if (!by_deadline_.empty()) check_.within(by_deadline_.begin()->first - now);
  context_.wake();
}

void check_lease(Duration lease) {
  if (lease > Duration() && lease <= longest_lease) return;
  throw Error(ErrorCode::bad_input,
              fmt::format("A lease must last longer than 0s, and at most {}.", os::format_duration(longest_lease)));
}

}  // namespace taskbag::server
