#pragma once

#include <vector>

#include "planner/search.h"

namespace taskbag::planner::paper {

// All the tasks, each after its parents.
std::vector<TaskIndex> order_tasks(const Problem& problem, Rank rank);

}  // namespace taskbag::planner::paper
