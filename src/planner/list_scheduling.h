#pragma once

#include <cstdint>
#include <vector>

#include "planner/plan.h"
#include "planner/problem.h"
#include "planner/random.h"

namespace taskbag::planner {

// Gives each task a time by which it is due, and then the cheapest place that keeps it: an idle gap, the end of a
// machine's queue, or a new machine. How slack is shared and rent is reckoned is drawn at random, for variety.
// `deadlines` are the workflows', and one that is out of reach means "as soon as possible".
Layout schedule_by_list(const Problem& problem, const std::vector<double>& deadlines, Random& random);

}  // namespace taskbag::planner
