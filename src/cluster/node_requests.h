#pragma once

#include <functional>
#include <string>
#include <utility>

#include "bag/snapshot.h"
#include "journal/journal.h"
#include "server/local_logs.h"

namespace taskbag::cluster {

// Answers what is asked of one node, whether that leads or not. Refusals are thrown.
struct NodeRequests {
  pb::Reply operator()(pb::Scope scope, const pb::Request& request) const;

  server::LocalLogs& logs;
  std::function<std::pair<bag::Snapshot, journal::Sequence>()> snapshot;  // With the batch that it stands for.
  std::function<void(const std::string& heir)> step_down;
};

}  // namespace taskbag::cluster
