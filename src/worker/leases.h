#pragma once

#include <deque>
#include <map>
#include <vector>

#include "proto/wire.pb.h"
#include "worker/order.h"

namespace taskbag::worker {

// A worker's leases, each kept until the server has taken its last event, and the events that it has not taken.
class Leases {
 public:
  // Tickets count up by one.
  Ticket add(const pb::Attempt& attempt);
  bool empty() const { return attempts_.empty(); }
  pb::Leases list() const;

  // These two remove leases with their events.
  std::vector<Ticket> forget(const google::protobuf::RepeatedPtrField<pb::Attempt>& attempts);
  // For a new connection. The server may have taken such a lease back and given the same attempt out again, in orders
  // that were lost; listing it would claim the new lease.
  void forget_returned();

  // Ignores the event of a forgotten lease.
  void record(Ticket ticket, pb::Report::Event event);
  void give_back(Ticket ticket);

  std::size_t unreported_bytes() const { return bytes_; }
  bool has_unreported() const { return !events_.empty(); }
  // The oldest events, up to about a megabyte. They stay until report_taken(), so a refused report can be made again.
  pb::Report next_report();
  void report_taken();

 private:
  struct Entry {
    Ticket ticket = 0;
    pb::Report::Event event;
    std::size_t bytes = 0;
    bool sent = false;
  };

  void remove_forgotten_events();

  Ticket next_ticket_ = 1;
  std::map<Ticket, pb::Attempt> attempts_;
  std::deque<Entry> events_;
  std::size_t bytes_ = 0;
};

}  // namespace taskbag::worker
