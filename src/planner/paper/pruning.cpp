#include "planner/paper/pruning.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <ranges>
#include <tuple>

#include "planner/front.h"
#include "planner/paper/heuristic.h"

namespace taskbag::planner::paper {
namespace {

// A score with each objective scaled to 0..1.
using Point = std::array<double, 3>;
constexpr std::size_t time_axis = 0, money_axis = 1, unfairness_axis = 2;

std::vector<Point> scale(std::span<const Score> scores, bool weighs_fairness) {
  std::vector<Point> points;
  points.reserve(scores.size());
  for (const Score& score : scores) {
    points.push_back({static_cast<double>(score.makespan), score.money, weighs_fairness ? score.unfairness : 0});
  }
  for (const std::size_t axis : {time_axis, money_axis, unfairness_axis}) {
    const auto [low, high] = std::ranges::minmax(points, {}, [&](const Point& point) { return point[axis]; });
    const double span = high[axis] - low[axis];
    for (Point& point : points) point[axis] = span > 0 ? (point[axis] - low[axis]) / span : 0;
  }
  return points;
}

double slope(const Point& from, const Point& to) {
  const double money = to[money_axis] - from[money_axis];
  if (money < 1e-10) return 0;
  return (to[time_axis] - from[time_axis] + to[unfairness_axis] - from[unfairness_axis]) / money;
}

double squared_distance(const Point& a, const Point& b) {
  double sum = 0;
  for (std::size_t axis = 0; axis < a.size(); ++axis) sum += (a[axis] - b[axis]) * (a[axis] - b[axis]);
  return sum;
}

// All positions: the knees, the cheapest first, and then the others by their bend and their distance from a knee.
std::vector<std::size_t> rank_by_bend(const std::vector<Point>& points) {
  std::vector<std::size_t> ranking(points.size());
  std::iota(ranking.begin(), ranking.end(), 0);
  std::ranges::sort(ranking, {}, [&](std::size_t at) { return std::pair(points[at][money_axis], at); });
  if (points.size() < 3) return ranking;

  std::vector<double> bends(points.size());
  for (std::size_t place = 1; place + 1 < ranking.size(); ++place) {
    const Point& point = points[ranking[place]];
    bends[ranking[place]] = slope(point, points[ranking[place + 1]]) - slope(points[ranking[place - 1]], point);
  }
  const double mean = std::accumulate(bends.begin(), bends.end(), 0.0) / static_cast<double>(points.size() - 2);
  std::vector<std::size_t> knees;
  std::vector<std::size_t> others;
  for (const std::size_t at : ranking) {
    const bool is_knee = at != ranking.front() && at != ranking.back() && bends[at] > mean;
    (is_knee ? knees : others).push_back(at);
  }
  for (const std::size_t at : others) {
    double nearest = 3;  // Across the whole cube.
    for (const std::size_t knee : knees) {
      nearest = std::min(nearest, squared_distance(points[at], points[knee]));
    }
    bends[at] *= std::sqrt(nearest);
  }
  std::ranges::sort(others, {}, [&](std::size_t at) { return std::pair(-bends[at], at); });
  knees.insert(knees.end(), others.begin(), others.end());
  return knees;
}

}  // namespace

std::vector<std::size_t> prune(std::span<const Score> scores, std::size_t quota, bool weighs_fairness) {
  std::vector<std::size_t> kept;
  if (scores.size() <= quota) {
    kept.resize(scores.size());
    std::iota(kept.begin(), kept.end(), 0);
    return kept;
  }
  const std::vector<Point> points = scale(scores, weighs_fairness);
  std::vector<bool> is_kept(scores.size());
  const auto keep = [&](std::size_t at) {
    if (kept.size() == quota || is_kept[at]) return;
    is_kept[at] = true;
    kept.push_back(at);
  };
  for (const std::size_t axis : {time_axis, money_axis, unfairness_axis}) {
    const auto best = std::ranges::min_element(points, {}, [&](const Point& at) { return std::pair(at[axis], at); });
    keep(static_cast<std::size_t>(best - points.begin()));
  }
  for (const std::size_t at : rank_by_bend(points)) keep(at);
  return kept;
}

std::vector<std::size_t> skyline(std::span<const Score> scores, const Request& request) {
  std::vector<std::size_t> allowed;
  for (std::size_t at = 0; at < scores.size(); ++at) {
    if (may_go_on(scores[at], request)) allowed.push_back(at);
  }
  if (request.enforcement == Enforcement::fairest_at_each_step && !allowed.empty()) {
    return {std::ranges::min(allowed, {}, [&](std::size_t at) {
      return std::tuple(scores[at].unfairness, scores[at].makespan, scores[at].money);
    })};
  }
  const bool weighs_fairness = request.weighs_fairness;
  std::ranges::sort(allowed, {}, [&](std::size_t at) {
    return std::tuple(scores[at].makespan, scores[at].money, weighs_fairness ? scores[at].unfairness : 0, at);
  });
  std::vector<std::size_t> kept;
  for (const std::size_t at : allowed) {
    const auto covers_it = [&](std::size_t other) { return covers(scores[other], scores[at], weighs_fairness); };
    if (std::ranges::any_of(std::views::reverse(kept), covers_it)) continue;
    // One that came earlier may have been cheaper only by a rounding error.
    std::erase_if(kept, [&](std::size_t other) { return covers(scores[at], scores[other], weighs_fairness); });
    kept.push_back(at);
  }
  return kept;
}

std::vector<std::size_t> survivors(std::span<const Score> scores, std::size_t quota, const Request& request) {
  std::vector<std::size_t> line = skyline(scores, request);
  if (line.size() <= quota) return line;
  std::vector<Score> line_scores(line.size());
  std::ranges::transform(line, line_scores.begin(), [&](std::size_t at) { return scores[at]; });
  std::vector<std::size_t> kept = prune(line_scores, quota, request.weighs_fairness);
  std::ranges::sort(kept);
  for (std::size_t& at : kept) at = line[at];
  return kept;
}

}  // namespace taskbag::planner::paper
