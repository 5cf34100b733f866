#include "planner/paper/heuristic.h"

#include <utility>

#include "planner/paper/construction.h"
#include "planner/paper/retyping.h"

namespace taskbag::planner::paper {

std::vector<Plan> collect_plans(const Problem& problem, const Request& request) {
  Request attempt = request;
  std::vector<Plan> plans = construct(problem, attempt);
  if (plans.empty()) {
    attempt.enforcement = Enforcement::at_the_end;
    plans = construct(problem, attempt);
  }
  return retype(problem, attempt, std::move(plans));
}

}  // namespace taskbag::planner::paper
