#pragma once

#include <cstdint>
#include <vector>

#include "planner/plan.h"
#include "planner/problem.h"

namespace taskbag::planner {

// What one local search would pay for being faster and fairer.
struct Goal {
  double per_milli = 0;
  double per_unfairness = 0;
  Limits limits;
};

// Simulated annealing from `start`, for so much of Timetable::work(). Returns good plans that it came across.
// Fairness is sought only by hastening the workflows that are slowed most: ending later never counts as a gain.
std::vector<Plan> search_locally(const Problem& problem, const Layout& start, const Goal& goal, std::uint64_t work,
                                 std::uint64_t seed, bool weighs_fairness);

}  // namespace taskbag::planner
