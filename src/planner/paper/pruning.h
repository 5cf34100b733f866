#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "planner/search.h"

namespace taskbag::planner::paper {

// Whether the limits let a plan live past a step.
inline bool may_go_on(const Score& score, const Request& request) {
  return request.enforcement == Enforcement::at_the_end || request.limits.allow(score);
}

// The positions of the scores that live past a step, the fastest first: those that the limits let go on and that no
// other dominates, or only the fairest of them. Of equals, the first stays.
std::vector<std::size_t> skyline(std::span<const Score> scores, const Request& request);

// The skyline, pruned to the quota. The fastest comes first.
std::vector<std::size_t> survivors(std::span<const Score> scores, std::size_t quota, const Request& request);

}  // namespace taskbag::planner::paper
