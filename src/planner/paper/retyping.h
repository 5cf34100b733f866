#pragma once

#include <vector>

#include "planner/search.h"

namespace taskbag::planner::paper {

// Moves the plans' machines one at a time to the next stronger or weaker type. Returns the skyline of what it collects.
std::vector<Plan> retype(const Problem& problem, const Request& request, std::vector<Plan> plans);

}  // namespace taskbag::planner::paper
