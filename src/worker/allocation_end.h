#pragma once

#include <functional>
#include <map>
#include <optional>

#include "net/loop.h"
#include "proto/wire.pb.h"
#include "worker/order.h"

namespace taskbag::worker {

// When an allocation ends, its tasks are signalled along with their worker, and may die first. So a failure is held
// back for a moment, and becomes a loss if the worker is stopped meanwhile.
class AllocationEnd {
 public:
  using Deliver = std::function<void(Ticket, pb::Report::Event)>;

  // `ends_at` is by os::uptime(). The loop calls `on_release` when it has delivered events that were held.
  AllocationEnd(net::Loop& loop, std::optional<Duration> ends_at, Deliver deliver, std::function<void()> on_release);

  void pass(Ticket ticket, pb::Report::Event event);
  void has_come();

 private:
  void release();
  void deliver(Ticket ticket, pb::Report::Event event);

  std::optional<Duration> lifetime_;
  Deliver deliver_;
  std::function<void()> on_release_;
  bool has_come_ = false;
  std::multimap<Duration, std::pair<Ticket, pb::Report::Event>> held_;  // By when they are due.
  net::Timer next_;
};

}  // namespace taskbag::worker
