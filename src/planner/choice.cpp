#include "planner/choice.h"

#include <algorithm>
#include <cmath>
#include <queue>
#include <tuple>
#include <utility>

#include "planner/front.h"

namespace taskbag::planner {

namespace {

std::array<double, 3> objectives(const Score& score) {
  return {static_cast<double>(score.makespan), score.money, score.unfairness};
}

std::size_t least(std::span<const Score> scores, auto key) {
  return static_cast<std::size_t>(std::ranges::min_element(scores, {}, key) - scores.begin());
}

}  // namespace

std::size_t fastest_of(std::span<const Score> scores) {
  return least(scores, [](const Score& s) { return std::tuple(s.makespan, s.money, s.unfairness); });
}

std::size_t cheapest_of(std::span<const Score> scores) {
  return least(scores, [](const Score& s) { return std::tuple(s.money, s.makespan, s.unfairness); });
}

std::size_t fairest_of(std::span<const Score> scores) {
  return least(scores, [](const Score& s) { return std::tuple(s.unfairness, s.makespan, s.money); });
}

double Choice::Axis::place(double value) const { return std::log1p(std::max(value - low, 0.0) / unit) / length; }

Choice::Choice(std::vector<Score> scores, std::vector<Score> rivals, std::size_t workflows, bool weighs_fairness,
               std::size_t quota)
    : scores_(std::move(scores)),
      rivals_(std::move(rivals)),
      weighs_fairness_(weighs_fairness),
      fastest_(fastest_of(scores_)),
      cheapest_(cheapest_of(scores_)),
      fairest_(weighs_fairness ? fairest_of(scores_) : fastest_) {
  const Point lows{static_cast<double>(scores_[fastest_].makespan), scores_[cheapest_].money, 0};
  // Steps that users would feel about alike: twice the time, 30% more money, or each slowdown off by 1.
  const Point units{lows[0], 0.3 * lows[1], static_cast<double>(workflows)};
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    double worst = 0;
    for (const Score& score : scores_) worst = std::max(worst, objectives(score).at(axis));
    Axis& scale = axes_.at(axis) = {.low = lows.at(axis), .unit = std::max(units.at(axis), 1e-9)};
    scale.length = scale.place(worst) + 0.2;
  }
  for (const Score& score : scores_) {
    const Point values = objectives(score);
    points_.push_back({axes_[0].place(values[0]), axes_[1].place(values[1]), axes_[2].place(values[2])});
    if (!weighs_fairness) points_.back()[2] = 0;
  }
  choose(std::min(quota, scores_.size()));
}

// The volume that the point covers, and no chosen plan but `without` does.
double Choice::volume(const Point& point, std::size_t without) const {
  constexpr double roof = 1.6;  // The wishes above 1 on the last axis are those that ignore fairness.
  std::vector<Point> others;
  std::vector<double> floors{point[2], roof};
  for (const std::size_t other : chosen_) {
    if (other == without) continue;
    Point& shadow = others.emplace_back();
    std::ranges::transform(point, points_[other], shadow.begin(), std::ranges::max);
    floors.push_back(shadow[2]);
  }
  std::ranges::sort(others);
  std::ranges::sort(floors);
  double sum = 0;
  for (std::size_t floor = 0; floor + 1 < floors.size(); ++floor) {
    if (floors[floor] == floors[floor + 1]) continue;
    double area = (1 - point[0]) * (1 - point[1]);
    double cheapest = 1;
    for (const Point& other : others) {
      if (other[2] > floors[floor] || other[1] >= cheapest) continue;
      area -= (1 - other[0]) * (std::exchange(cheapest, other[1]) - other[1]);
    }
    sum += area * (floors[floor + 1] - floors[floor]);
  }
  return sum;
}

// By this plan, and by no other that is chosen.
std::vector<Score> Choice::rivals_matched(std::size_t position) const {
  std::vector<Score> matched;
  for (const Score& rival : rivals_) {
    const auto matches = [&](std::size_t other) { return other != position && covers(scores_[other], rival, false); };
    if (covers(scores_[position], rival, false) && std::ranges::none_of(chosen_, matches)) matched.push_back(rival);
  }
  return matched;
}

double Choice::gain(std::size_t position) const {
  const auto matched = static_cast<double>(rivals_matched(position).size());
  return volume(points_[position], position) + (0.1 * matched / static_cast<double>(rivals_.size() + 1));
}

// A plan's gain only shrinks as others are chosen, so only the best of the stale gains has to be worked out again.
void Choice::choose(std::size_t quota) {
  const auto is_chosen = [&](std::size_t position) { return std::ranges::count(chosen_, position) > 0; };
  for (const std::size_t extreme : {fastest_, cheapest_, fairest_}) {
    if (chosen_.size() < quota && !is_chosen(extreme)) chosen_.push_back(extreme);
  }
  std::priority_queue<std::pair<double, std::size_t>> gains;
  for (std::size_t position = 0; position < points_.size(); ++position) {
    if (!is_chosen(position)) gains.emplace(gain(position), position);
  }
  while (chosen_.size() < quota) {
    const std::size_t best = gains.top().second;
    gains.pop();
    const std::pair fresh(gain(best), best);
    gains.empty() || fresh >= gains.top() ? chosen_.push_back(best) : gains.push(fresh);
  }
}

Goal Choice::goal(std::size_t position) const {
  constexpr double step = 0.03;
  Point rates{};
  for (std::size_t axis = 0; axis < rates.size(); ++axis) {
    Point better = points_[position];
    better.at(axis) -= step;
    const double face = (volume(better, position) - volume(points_[position], position)) / step;
    rates.at(axis) = std::max(face, 1e-4) * axes_.at(axis).slope(objectives(scores_[position]).at(axis));
  }
  Goal goal{.per_milli = rates[0] / rates[1], .per_unfairness = weighs_fairness_ ? rates[2] / rates[1] : 0};
  for (const Score& rival : rivals_matched(position)) {
    goal.limits.deadline = std::min(goal.limits.deadline, rival.makespan);
  }
  if (position == fastest_) {
    goal.per_milli = std::max(goal.per_milli, 1000 * axes_[1].unit / axes_[0].unit);
  } else if (position == fairest_) {
    goal.per_unfairness = std::max(goal.per_unfairness, 3 * axes_[1].unit / axes_[2].unit);
  }
  return goal;
}

}  // namespace taskbag::planner
