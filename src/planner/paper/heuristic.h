#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "planner/search.h"

// The method of "Fairness in Dataflow Scheduling in the Cloud" (Pietri, Chronis and Ioannidis, 2019).
namespace taskbag::planner::paper {

// All the plans that it collects, before the final pruning: at least one, and none dominates another. If applying the
// limits at each step leads to a dead end, it starts again without them.
std::vector<Plan> collect_plans(const Problem& problem, const Request& request);

// The positions of at most `quota` of the scores, of which none dominates another: the extremes, and then the knees.
std::vector<std::size_t> prune(std::span<const Score> scores, std::size_t quota, bool weighs_fairness);

}  // namespace taskbag::planner::paper
