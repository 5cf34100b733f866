#pragma once

#include <set>
#include <unordered_map>

#include "server/context.h"
#include "server/queue_service.h"
#include "server/worker_service.h"

namespace taskbag::server {

// Who holds leases, and whether they are still there. These clocks are not journalled: each server starts them anew.
class Roster {
 public:
  Roster(Context& context, WorkerService& workers, QueueService& queues);

  pb::Leases join(const Switchboard::Caller& caller, pb::Join join);
  // Enters the worker of a `run` ahead of its own join, so that a job never has an owner whose death goes unnoticed.
  void expect_owner(ClientId owner, std::uint32_t pid);
  // Throws unless the client has joined on its present connection.
  void check_joined(ClientId client) const;

  void heard(ClientId client);
  void disconnect(ClientId client);
  // Ends its leases now.
  void dismiss(ClientId client);
  // The same for a holder that came with a backup. If it is connected too, it must join again.
  void evict(ClientId client);

  pb::Workers list() const;

 private:
  struct Presence {
    Duration deadline{};
    bool connected = false;
    Duration look_at = Duration::max();  // No later than the deadline, which moves too often to be kept in order.
  };

  void enrol(ClientId client, pb::Holder holder);
  void allow(ClientId client, Duration time, bool connected);
  void check_by(Duration deadline);
  bool is_excused(ClientId client, Duration now) const;
  void dismiss_overdue();

  Context& context_;
  WorkerService& workers_;
  QueueService& queues_;
  std::unordered_map<ClientId, Presence> present_;
  std::set<std::pair<Duration, ClientId>> looks_;
  std::set<ClientId> awaited_;  // They were with the last server, and have yet to come to this one.
  std::size_t returned_ = 0;
  Duration crowd_until_{};
  Duration next_check_ = Duration::max();
  net::Timer check_;
};

}  // namespace taskbag::server
