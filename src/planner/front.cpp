#include "planner/front.h"

#include <algorithm>

namespace taskbag::planner {

bool Front::would_take(const Score& score) const {
  return std::ranges::none_of(plans_, [&](const Plan& plan) { return covers(plan.score, score, weighs_fairness_); });
}

void Front::add(Plan plan) {
  if (!would_take(plan.score)) return;
  std::erase_if(plans_, [&](const Plan& other) { return covers(plan.score, other.score, weighs_fairness_); });
  plans_.push_back(std::move(plan));
}

void Front::add_all(std::vector<Plan> plans) {
  for (Plan& plan : plans) add(std::move(plan));
}

std::vector<Score> Front::scores() const {
  std::vector<Score> scores(plans_.size());
  std::ranges::transform(plans_, scores.begin(), &Plan::score);
  return scores;
}

}  // namespace taskbag::planner
