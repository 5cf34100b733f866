#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include <string_view>

#include "net/link.h"
#include "net/loop.h"
#include "proto/guardian.pb.h"
#include "worker/order.h"

namespace taskbag::worker {

// What the guardian has yet to tell its worker. Events linger a moment, so that the worker, the server and the disk
// are woken once for many of them.
class EventBatch {
 public:
  EventBatch(net::Loop& loop, net::Link& link);

  void started(const Order& order, std::int64_t time);
  void wrote(const Order& order, bool is_stderr, std::uint64_t position, std::string_view data);
  void ended(const Order& order, pb::Result result);
  void returned(const Order& order);

  // Ends the wait once as many tasks have ended as are left, so that the queue is refilled before it runs dry.
  void send_if_running_low(std::size_t queued);
  void send();

  // Whether output should be left in the tasks' pipes for now.
  bool congested() const;
  void hold_output(bool held) { held_ = held; }

 private:
  pb::Report::Event& add(const Order& order);
  pb::Report::Event* latest(const Order& order);
  void grown(std::size_t bytes);

  net::Link& link_;
  pb::TicketedEvents batch_;
  boost::unordered_flat_map<Ticket, int> latest_;  // Indexes into the batch.
  std::size_t bytes_ = 0;
  std::size_t ended_ = 0;
  bool held_ = false;
  net::Timer linger_;
};

}  // namespace taskbag::worker
