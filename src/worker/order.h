#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "bag/resources.h"
#include "proto/wire.pb.h"

namespace taskbag::worker {

// Names one lease between a worker and its guardian.
using Ticket = std::uint64_t;

// A task that the guardian has been told to run.
struct Order {
  struct Job {
    pb::JobContext context;
    std::vector<bag::Resources> needs;  // Of each policy.
    std::string bag_directory;
  };

  const pb::JobContext& context() const { return job->context; }
  const pb::Command& command() const { return assignment.command(); }
  bool is_added() const { return !command().directory().empty(); }
  const std::string& directory() const { return is_added() ? command().directory() : context().directory(); }
  const pb::Policy& policy() const { return context().policies(static_cast<int>(assignment.policy())); }
  const bag::Resources& needs() const { return job->needs.at(assignment.policy()); }

  Ticket ticket = 0;
  std::shared_ptr<const Job> job;
  pb::Assignment assignment;
};

}  // namespace taskbag::worker
