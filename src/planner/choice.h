#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "planner/local_search.h"
#include "planner/plan.h"

namespace taskbag::planner {

// Picks the few plans that best stand for a front: the fastest, the cheapest and the fairest, and then those that add
// the most hypervolume. That is the share of all wishes (a deadline, a budget, a bound on unfairness) that some plan
// meets. Wishes near the lower bounds are the likeliest, and some do not care about fairness.
class Choice {
 public:
  // There must be a score, and none may dominate another. Matching a rival in both time and money is worth a little.
  Choice(std::vector<Score> scores, std::vector<Score> rivals, std::size_t workflows, bool weighs_fairness,
         std::size_t quota);

  // Positions among the scores, the most valuable first.
  const std::vector<std::size_t>& chosen() const { return chosen_; }
  // The exchange rates at which improving a chosen plan adds the most.
  Goal goal(std::size_t position) const;

 private:
  using Point = std::array<double, 3>;

  // Maps an objective to 0 at its lower bound, and on a log scale to 1 a little beyond the front's worst.
  struct Axis {
    double low = 0;
    double unit = 1;
    double length = 1;

    double place(double value) const;
    double slope(double value) const { return 1 / ((unit + value - low) * length); }
  };

  double volume(const Point& point, std::size_t without) const;
  std::vector<Score> rivals_matched(std::size_t position) const;
  double gain(std::size_t position) const;
  void choose(std::size_t quota);

  std::vector<Score> scores_, rivals_;
  bool weighs_fairness_;
  std::array<Axis, 3> axes_;
  std::vector<Point> points_;
  std::size_t fastest_ = 0;
  std::size_t cheapest_ = 0;
  std::size_t fairest_ = 0;
  std::vector<std::size_t> chosen_;
};

// Positions among `scores`, which must not be empty. Ties go to the better in the other objectives.
std::size_t fastest_of(std::span<const Score> scores);
std::size_t cheapest_of(std::span<const Score> scores);
std::size_t fairest_of(std::span<const Score> scores);

}  // namespace taskbag::planner
