#pragma once

#include "cli/bag_client.h"

namespace taskbag::cli {

// Visits all output of those jobs of a cluster that have some on a node other than the leader, each task's in order.
void read_scattered_output(BagClient& bag, const std::function<void(std::uint64_t job, const pb::Output&)>& visit);

}  // namespace taskbag::cli
