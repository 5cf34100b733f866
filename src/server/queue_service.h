#pragma once

#include <map>
#include <set>
#include <string>

#include "dispatch/queue_dispatch.h"
#include "server/borrowers.h"
#include "server/context.h"
#include "server/outcome_service.h"
#include "server/queue_list.h"

namespace taskbag::server {

// The requests about queues, and the delivery of their tasks.
class QueueService {
 public:
  explicit QueueService(Context& context);

  std::uint64_t put(pb::Put put);
  void consume(ClientId client, const pb::Consume& consume);
  void borrow(ClientId client, const pb::Borrow& borrow);
  // Returns how many of its leases are outdated.
  std::uint64_t settle(ClientId client, pb::Settle settle);
  void peek(ClientId client, const std::string& queue);
  pb::Queues list(const pb::ListQueues& request) const { return list_queues(context_.bag(), tallies_, request); }
  std::uint64_t purge(const pb::Purge& purge);
  std::uint64_t requeue(const std::string& name);
  OutcomeService& outcomes() { return outcomes_; }

  // Takes back the leases that a rejoining holder did not list, and notes those that it lists in vain.
  void reconcile(ClientId client, const pb::Leases& listed, pb::Leases& outdated);
  void disconnect(ClientId client);
  void lapse(ClientId client);
  std::set<std::string> queues_of(ClientId client) const { return dispatch_.queues_of(client); }
  bool has_borrower(ClientId id) const { return borrowers_.is_holding(id) || borrowers_.wait_of(id) != nullptr; }

  void deliver(const Ledger::Changes& changes);

 private:
  void check(const pb::Put& put) const;
  void store(pb::Put put);
  std::uint64_t settle_for(ClientId holder, pb::Settle settle);
  bool holds_from(ClientId borrower, const std::string& queue) const;
  void stop_waiting(ClientId borrower);
  void assign(const std::string& name);
  void answer_peeks(const std::string& name);
  void grant(pb::Record::QueueLease lease);
  void send_tasks(ClientId client, ClientId holder, const std::string& name, const std::vector<bag::Range>& ranges,
                  std::uint64_t bytes);
  void revoke();

  Context& context_;
  dispatch::QueueDispatch dispatch_;
  OutcomeService outcomes_;
  Borrowers borrowers_;
  QueueTallies tallies_;
  std::set<std::pair<std::string, ClientId>> peeks_;
  std::set<std::string> stirred_;  // Queues with a new consumer, credit or peek.
  std::set<std::string> to_balance_;
  net::Timer balance_;
};

}  // namespace taskbag::server
