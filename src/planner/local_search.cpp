#include "planner/local_search.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "planner/front.h"
#include "planner/moves.h"

namespace taskbag::planner {

namespace {

// A goal as one number, in money.
class Cost {
 public:
  Cost(const Timetable& start, const Goal& goal) : goal_(goal) {
    const std::vector<double>& slowdowns = start.slowdowns();
    const auto count = static_cast<double>(slowdowns.size());
    const double mean = std::accumulate(slowdowns.begin(), slowdowns.end(), 0.0) / count;
    // At the start, what the workflows exceed this mark by adds up to the unfairness.
    double favoured = 0;
    for (const double slowdown : slowdowns) {
      if (slowdown > mean * (1 + 1e-9)) continue;
      ++favoured;
      fair_slowdown_ += (slowdown - fair_slowdown_) / favoured;
    }
    per_excess_ = goal.per_unfairness * 2 * std::min(favoured, count - 1) / count;
    const double money = std::max(start.score().money, 1e-9);
    per_slowdown_ = 5e-4 * money / std::max(mean * count, 1.0);
    per_late_milli_ = 100 * money / static_cast<double>(std::max<Millis>(goal.limits.deadline, 1));
  }

  double of(const Timetable& timetable) const {
    const Score& score = timetable.score();
    // The bill moves in steps. Rewarding a nearly empty quantum leads down to the next one.
    double cost = score.money - (0.3 * timetable.unused_money());
    cost += goal_.per_milli * static_cast<double>(score.makespan);
    for (const double slowdown : timetable.slowdowns()) {
      cost += (per_slowdown_ * slowdown) + (per_excess_ * std::max(slowdown - fair_slowdown_, 0.0));
    }
    for (const Millis finish : timetable.finishes()) {
      cost += per_late_milli_ * static_cast<double>(std::max<Millis>(finish - goal_.limits.deadline, 0));
    }
    return cost + (1e4 * std::max(score.money - goal_.limits.budget, 0.0));
  }

 private:
  Goal goal_;
  double fair_slowdown_ = 0;
  double per_excess_ = 0;
  double per_slowdown_ = 0;  // Next to nothing, but enough to undo a delay that saves nothing.
  double per_late_milli_ = 0;
};

// What a plan pays beyond the least possible is what there is to gain, and so the scale for the temperature.
double first_temperature(const Timetable& timetable) {
  const Problem& problem = timetable.problem();
  const double excess = timetable.score().money - (0.99 * problem.least_money());
  return 0.15 * std::max(excess, 1e-9) / problem.size();
}

}  // namespace

std::vector<Plan> search_locally(const Problem& problem, const Layout& start, const Goal& goal, std::uint64_t work,
                                 std::uint64_t seed, bool weighs_fairness) {
  Timetable timetable(problem, start);
  Random random(seed);
  Moves moves(timetable, random);
  const Cost cost(timetable, goal);
  const double hottest = first_temperature(timetable);
  // Copying a plan and renumbering it take as long as it is large, so both wait for enough other work.
  const std::uint64_t look_every = std::uint64_t{problem.size()} * problem.size() / 4;
  const std::uint64_t refresh_every = std::uint64_t{problem.size()} * 400;

  Front found(weighs_fairness);
  double current = cost.of(timetable);
  std::uint64_t next_look = 0;
  std::uint64_t next_refresh = refresh_every;
  const std::uint64_t begun = timetable.work();
  for (std::uint64_t tries = 0, done = 0; done < work; done = timetable.work() - begun + (16 * ++tries)) {
    if (done >= next_refresh) {
      moves.refresh();
      next_refresh = done + refresh_every;
    }
    if (!moves.make_one()) continue;
    if (!timetable.update()) {
      timetable.undo();
      continue;
    }
    const double next = cost.of(timetable);
    const double temperature = hottest * (1 - (static_cast<double>(done) / static_cast<double>(work)));
    const bool is_taken = next <= current || next <= current - (temperature * std::log(1 - random.share()));
    const bool is_tiny = look_every < 64;  // Then a plan that does not serve this goal is worth a look too.
    if (done >= next_look && (is_taken || is_tiny)) {
      if (found.would_take(timetable.score())) found.add(timetable.plan());
      next_look = done + look_every;
    }
    if (is_taken) current = next;
    is_taken ? timetable.keep() : timetable.undo();
  }
  found.add(timetable.plan());
  return found.take();
}

}  // namespace taskbag::planner
