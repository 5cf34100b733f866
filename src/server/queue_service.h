#pragma once

#include <map>
#include <set>
#include <string>

#include "dispatch/queue_dispatch.h"
#include "server/context.h"
#include "server/outcome_service.h"

namespace taskbag::server {

// The requests about queues, and the delivery of their tasks.
class QueueService {
 public:
  explicit QueueService(Context& context);

  std::uint64_t put(pb::Put put);
  void consume(ClientId client, const pb::Consume& consume);
  std::uint64_t settle(ClientId client, pb::Settle settle);
  void peek(ClientId client, const std::string& queue);
  pb::Queues list(const pb::ListQueues& request) const;
  std::uint64_t purge(const pb::Purge& purge);
  std::uint64_t requeue(const std::string& name);
  OutcomeService& outcomes() { return outcomes_; }

  // Takes back the leases that a rejoining holder did not list, and notes those that it lists in vain.
  void reconcile(ClientId client, const pb::Leases& listed, pb::Leases& outdated);
  void disconnect(ClientId client);
  void lapse(ClientId client);
  std::set<std::string> queues_of(ClientId client) const { return dispatch_.queues_of(client); }

  void deliver(const Ledger::Changes& changes);

 private:
  void check(const pb::Put& put) const;
  void store(pb::Put put);
  void answer_peeks(const std::string& name);
  void grant(pb::Record::QueueLease lease);
  void revoke();

  Context& context_;
  dispatch::QueueDispatch dispatch_;
  OutcomeService outcomes_;
  std::set<std::pair<std::string, ClientId>> peeks_;
  std::set<std::string> stirred_;  // Queues with a new consumer, credit or peek.
  std::set<std::string> to_balance_;
  net::Timer balance_;
};

}  // namespace taskbag::server
