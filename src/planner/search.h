#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "planner/plan.h"
#include "planner/problem.h"

namespace taskbag::planner {

// The order in which the paper's heuristic takes the tasks.
enum class Rank : std::uint8_t { by_level, per_dag, dag_merge };

// When the paper's heuristic applies the limits: its modes 1, 2 and 3.
enum class Enforcement : std::uint8_t { fairest_at_each_step, at_each_step, at_the_end };

struct Request {
  std::size_t quota = 10;       // The most plans to return.
  bool weighs_fairness = true;  // Else there are two objectives.
  Limits limits;
  bool only_fairest = false;  // Return one plan: the fairest within the limits.
  // Whether a plan may be fairer than another only because workflows end later, with none sooner and no money saved.
  bool levels_down = true;
  Rank rank = Rank::dag_merge;
  Enforcement enforcement = Enforcement::at_the_end;
  double effort = 1;  // Scales the work after the paper's heuristic.
  std::uint64_t seed = 0;
  unsigned threads = 1;  // The answer does not depend on it.
};

struct Answer {
  std::vector<Schedule> plans;  // Within the limits, the fastest first. None dominates another.
  // These two are set if there is no such plan. Where even the one limit is out of reach, they come nearest to it.
  std::optional<Schedule> cheapest_in_time;
  std::optional<Schedule> fastest_in_budget;
};

Answer search(const Problem& problem, const Request& request);

}  // namespace taskbag::planner
