#pragma once

#include <vector>

#include "planner/search.h"

namespace taskbag::planner::paper {

// Builds plans task by task for each type of machine, and prunes their pool to the quota. Empty at a dead end.
std::vector<Plan> construct(const Problem& problem, const Request& request);

}  // namespace taskbag::planner::paper
