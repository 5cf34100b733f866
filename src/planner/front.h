#pragma once

#include <vector>

#include "planner/plan.h"

namespace taskbag::planner {

// Whether `a` is no worse than `b` in any objective that counts, rounding errors aside.
inline bool covers(const Score& a, const Score& b, bool weighs_fairness) {
  constexpr double tolerance = 1e-10;
  return a.makespan <= b.makespan && a.money <= b.money * (1 + tolerance) &&
         (!weighs_fairness || a.unfairness <= b.unfairness + tolerance);
}

// Plans of which none dominates another. Of equals, the first stays.
class Front {
 public:
  explicit Front(bool weighs_fairness) : weighs_fairness_(weighs_fairness) {}

  bool would_take(const Score& score) const;
  void add(Plan plan);
  void add_all(std::vector<Plan> plans);

  const std::vector<Plan>& plans() const { return plans_; }
  std::vector<Score> scores() const;
  // Leaves it empty.
  std::vector<Plan> take() { return std::move(plans_); }

 private:
  bool weighs_fairness_;
  std::vector<Plan> plans_;
};

}  // namespace taskbag::planner
