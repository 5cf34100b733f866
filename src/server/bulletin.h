#pragma once

#include <set>

#include "server/context.h"

namespace taskbag::server {

// Tells subscribers what has changed, a few times a second at most, so that they need not poll.
class Bulletin {
 public:
  explicit Bulletin(Context& context);

  void subscribe(ClientId client) { subscribers_.insert(client); }
  void disconnect(ClientId client);
  void note(const Ledger::Changes& changes);
  // This is told at once, before the writer's own answer: it may be a revoked token.
  void note_values();

 private:
  void publish();

  Context& context_;
  std::set<ClientId> subscribers_;
  std::set<JobId> jobs_;
  bool queues_ = false;
  bool workers_ = false;
  net::Timer next_;
};

}  // namespace taskbag::server
