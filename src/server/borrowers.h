#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "server/context.h"

namespace taskbag::server {

// Holders that have no connection. A borrower waits through some client for one delivery, and is in the bag from then
// until it holds nothing. Its clock is not journalled: a server that starts gives it its whole lease again.
class Borrowers {
 public:
  struct Wait {
    ClientId client{};
    std::string queue;
    Duration lease{};
  };

  // `on_overdue` must take all of that borrower's tasks back.
  Borrowers(Context& context, std::function<void(ClientId)> on_overdue);

  bool is_holding(ClientId borrower) const { return deadlines_.contains(borrower); }
  // Null unless it is waiting.
  const Wait* wait_of(ClientId borrower) const;
  std::vector<ClientId> waiting_through(ClientId client) const;
  void start_waiting(ClientId borrower, Wait wait) { waits_[borrower] = std::move(wait); }
  void stop_waiting(ClientId borrower) { waits_.erase(borrower); }

  // Enters it in the bag if need be, and lets it keep its tasks for that long from now.
  void lend(ClientId borrower, Duration lease);
  void leave_if_idle(ClientId borrower);

 private:
  void allow(ClientId borrower, Duration time);
  void end_overdue();

  Context& context_;
  std::function<void(ClientId)> on_overdue_;
  std::map<ClientId, Wait> waits_;
  std::map<ClientId, Duration> deadlines_;
  std::set<std::pair<Duration, ClientId>> by_deadline_;
  bool was_away_ = false;
  net::Timer check_;
};

inline bool is_borrower(const bag::Holder& holder) { return holder.profile.lease() != 0; }

// Throws `bad_input` for a time that no borrower may have.
void check_lease(Duration lease);

}  // namespace taskbag::server
