#pragma once

#include <algorithm>
#include <cstdint>
#include <tuple>
#include <vector>

#include "planner/problem.h"

namespace taskbag::planner::paper {

// The types that can be rented, from the weakest to the strongest.
using Ladder = std::vector<std::uint32_t>;

inline Ladder ladder_of(const Problem& problem) {
  Ladder ladder;
  for (std::uint32_t type = 0; type < problem.types().size(); ++type) {
    if (problem.types()[type].available > 0) ladder.push_back(type);
  }
  std::ranges::sort(ladder, {}, [&](std::uint32_t index) {
    const MachineType& type = problem.types()[index];
    return std::tuple(type.speed, type.cores, type.price_per_milli(), index);
  });
  return ladder;
}

}  // namespace taskbag::planner::paper
