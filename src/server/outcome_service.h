#pragma once

#include <map>
#include <string>

#include "server/context.h"

namespace taskbag::server {

// Tells clients where queue tasks stand: in lists, and by a push when a task that they await has ended.
class OutcomeService {
 public:
  explicit OutcomeService(Context& context);

  void await(ClientId client, const pb::QueueTasks& tasks);
  pb::Outcomes list(const pb::ListTasks& request) const;
  void drop_answers(const pb::QueueTasks& tasks);
  void disconnect(ClientId client);

  void note_done(const std::string& queue, const bag::Numbers& ranges);
  // Any of its tasks may have gone, and its dead list has been emptied.
  void note_cleared(const std::string& queue);
  void notify(const Ledger::Changes& changes);

 private:
  // Those who wait for tasks of one queue.
  struct Audience {
    std::map<ClientId, bag::IdSet> waiting;
    std::size_t burials_seen = 0;
  };
  using Audiences = std::map<std::string, Audience>;

  void make_due(Audiences::iterator audience, const std::vector<bag::Range>& ranges);
  void tell(ClientId client, const std::string& name, bag::IdSet& due);

  Context& context_;
  Audiences audiences_;
  std::map<std::pair<ClientId, std::string>, bag::IdSet> due_;  // Ids to look at once the client can take more.
  net::Timer resume_;
};

}  // namespace taskbag::server
