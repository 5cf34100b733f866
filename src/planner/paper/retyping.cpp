#include "planner/paper/retyping.h"

#include <algorithm>
#include <utility>

#include "planner/front.h"
#include "planner/paper/ladder.h"
#include "planner/paper/pruning.h"
#include "planner/timetable.h"

namespace taskbag::planner::paper {
namespace {

// In the units of Timetable::work().
constexpr std::uint64_t work_per_task = 100'000;
constexpr std::uint64_t most_work = 100'000'000;

enum class Direction : std::int8_t { down = -1, up = 1 };

// How much later each task could run without delaying another.
std::vector<Millis> slacks_of(const Timetable& table) {
  const Problem& problem = table.problem();
  std::vector<Millis> deadlines(problem.size(), table.score().makespan);
  for (std::uint32_t machine = 0; machine < table.machine_count(); ++machine) {
    for (const Timetable::Queue& core : table.cores(machine)) {
      for (std::size_t next = 1; next < core.size(); ++next) {
        deadlines[core[next - 1]] = std::min(deadlines[core[next - 1]], table.task(core[next]).start);
      }
    }
  }
  std::vector<Millis> slacks(problem.size());
  for (TaskIndex index = 0; index < problem.size(); ++index) {
    const Timetable::Task& task = table.task(index);
    for (const auto& [child_index, bytes] : problem.children(index)) {
      const Timetable::Task& child = table.task(child_index);
      Arrival delay;
      if (child.seat.machine != task.seat.machine) delay.add(0, bytes, &problem.types()[task.type]);
      const MachineType& type = problem.types()[child.type];
      deadlines[index] = std::min(deadlines[index], child.start - delay.ready(type, -type.boot));  // It is up already.
    }
    slacks[index] = deadlines[index] - (task.end - task.start) - task.ready;
  }
  return slacks;
}

// Going up, those whose tasks have the least slack come first. Going down, they come last.
std::vector<std::uint32_t> machines_in_turn(const Timetable& table, Direction direction) {
  const std::vector<Millis> slacks = slacks_of(table);
  std::vector<double> sums(table.machine_count());
  std::vector<double> counts(table.machine_count());
  for (TaskIndex task = 0; task < slacks.size(); ++task) {
    sums[table.task(task).seat.machine] += static_cast<double>(slacks[task]);
    ++counts[table.task(task).seat.machine];
  }
  std::vector<std::uint32_t> machines;
  for (std::uint32_t machine = 0; machine < table.machine_count(); ++machine) {
    if (counts[machine] > 0) machines.push_back(machine);
  }
  std::ranges::sort(machines, {}, [&](std::uint32_t machine) {
    return std::pair(static_cast<int>(direction) * sums[machine] / counts[machine], machine);
  });
  return machines;
}

class Retyping {
 public:
  Retyping(const Problem& problem, const Request& request, std::vector<Plan> plans)
      : problem_(problem),
        request_(request),
        ladder_(ladder_of(problem)),
        budget_(std::min(most_work, work_per_task * problem.size())),
        collected_(std::move(plans)) {
    for (std::size_t plan = 0; plan < collected_.size(); ++plan) {
      active_.push_back({plan, Direction::up});
      active_.push_back({plan, Direction::down});
    }
  }

  std::vector<Plan> run() {
    while (!active_.empty() && work_ < budget_) {
      tables_.clear();
      changes_.clear();
      // No plan may use up the work of the others.
      const std::uint64_t share = (budget_ - work_) / active_.size();
      for (std::size_t at = 0; at < active_.size() && work_ < budget_; ++at) try_machines(active_[at], share);
      collect();
    }
    return std::move(collected_);
  }

 private:
  struct Active {
    std::size_t plan = 0;
    Direction direction = Direction::up;
  };
  struct Change {
    std::size_t table = 0;
    Direction direction = Direction::up;
    std::uint32_t machine = 0;
    Score score;
  };

  // Moves the machine to the next type that its tasks fit and that is still available. If so, undo() must follow.
  bool shift(Timetable& table, std::uint32_t machine, Direction direction) const {
    const auto step = static_cast<std::ptrdiff_t>(direction);
    const std::ptrdiff_t own = std::ranges::find(ladder_, table.machine(machine).type) - ladder_.begin();
    for (std::ptrdiff_t rung = own + step; rung >= 0 && rung < std::ssize(ladder_); rung += step) {
      if (!table.retype(machine, ladder_[static_cast<std::size_t>(rung)])) continue;
      if (table.update()) return true;
      table.undo();
    }
    return false;
  }

  void try_machines(const Active& active, std::uint64_t share) {
    Timetable table(problem_, collected_[active.plan].layout);
    const Score before = table.score();
    const std::size_t earlier_changes = changes_.size();
    for (const std::uint32_t machine : machines_in_turn(table, active.direction)) {
      if (!shift(table, machine, active.direction)) continue;
      const Score after = table.score();
      table.undo();
      if (after.makespan >= before.makespan && after.money >= before.money) break;
      changes_.push_back({tables_.size(), active.direction, machine, after});
      if (table.work() > share) break;
    }
    work_ += table.work() + (64 * std::uint64_t{problem_.size()});  // Setting up and ranking cost more than a pass.
    if (changes_.size() > earlier_changes) tables_.push_back(std::move(table));
  }

  // The fastest changes on the joint skyline become plans, and they are the next to be active.
  void collect() {
    std::vector<Score> scores(collected_.size());
    std::ranges::transform(collected_, scores.begin(), &Plan::score);
    for (const Change& change : changes_) scores.push_back(change.score);
    const std::vector<std::size_t> line = skyline(scores, request_);
    work_ += scores.size() * line.size() / 8;

    std::vector<Plan> plans;
    active_.clear();
    for (const std::size_t at : line) {
      if (at >= collected_.size() && active_.size() < request_.quota) {
        const Change& change = changes_[at - collected_.size()];
        active_.push_back({plans.size(), change.direction});
        plans.push_back(apply(change));
      }
    }
    const auto new_count = static_cast<std::ptrdiff_t>(plans.size());
    for (std::size_t at = 0; at < collected_.size(); ++at) {
      const auto replaces_it = [&](const Plan& plan) {
        return request_.enforcement == Enforcement::fairest_at_each_step ||
               covers(plan.score, scores[at], request_.weighs_fairness);
      };
      if (std::none_of(plans.begin(), plans.begin() + new_count, replaces_it)) {
        plans.push_back(std::move(collected_[at]));
      }
    }
    collected_ = std::move(plans);
  }

  Plan apply(const Change& change) {
    Timetable& table = tables_[change.table];
    const std::uint64_t before = table.work();
    shift(table, change.machine, change.direction);
    Plan plan = table.plan();
    table.undo();
    work_ += table.work() - before + problem_.size();
    return plan;
  }

  const Problem& problem_;
  const Request& request_;
  Ladder ladder_;
  std::uint64_t budget_;
  std::uint64_t work_ = 0;
  std::vector<Plan> collected_;
  std::vector<Active> active_;
  // Those of one round.
  std::vector<Timetable> tables_;
  std::vector<Change> changes_;
};

}  // namespace

std::vector<Plan> retype(const Problem& problem, const Request& request, std::vector<Plan> plans) {
  return Retyping(problem, request, std::move(plans)).run();
}

}  // namespace taskbag::planner::paper
