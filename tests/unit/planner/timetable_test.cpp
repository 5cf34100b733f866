#include "planner/timetable.h"

#include <cmath>
#include <tuple>

#include "ensembles.h"
#include "planner/paper/heuristic.h"

namespace taskbag::planner {
namespace {

auto state_of(const Timetable& table) {
  std::vector<std::vector<Millis>> tasks;
  for (TaskIndex index = 0; index < table.problem().size(); ++index) {
    const Timetable::Task& task = table.task(index);
    const Timetable::Machine& machine = table.machine(task.seat.machine);
    tasks.push_back({task.type, task.seat.core, task.width, task.ready, task.start, task.end, task.begins,
                     task.finishes, machine.opens, machine.rented, machine.released, machine.quanta});
  }
  return std::tuple(tasks, table.finishes(), table.score().makespan, table.score().money, table.score().unfairness);
}

// Between those of its parents and its children.
double any_turn(const Timetable& table, TaskIndex task) {
  double low = -100;
  double high = 100;
  for (const auto& parent : table.problem().parents(task)) low = std::max(low, table.task(parent.task).seat.turn);
  for (const auto& child : table.problem().children(task)) high = std::min(high, table.task(child.task).seat.turn);
  return std::lerp(low, high, (1 + any_below(7)) / 8.0);
}

void edit(Timetable& table) {
  const Problem& problem = table.problem();
  const TaskIndex task = any_below(problem.size());
  const std::uint32_t type = any_below(problem.types().size());
  std::uint32_t machine = table.task(any_below(problem.size())).seat.machine;
  const std::uint32_t kind = any_below(5);
  if (kind == 4) {
    table.retype(machine, type);
  } else if (kind == 3) {
    table.open_at(machine, any_below(4000));
  } else {
    if (kind == 2) machine = table.spare_machine(type);
    if (problem.fit(task, table.machine(machine).type).width == 0) return;
    table.move(task, {.machine = machine, .core = any_below(6), .turn = any_turn(table, task)});
  }
}

RC_GTEST_PROP(Timetable, EditsGiveWhatAFreshOneGivesAndUndoPutsAllBack, ()) {
  const Problem problem = any_problem();
  Timetable table(problem, paper::collect_plans(problem, {.quota = 1}).front().layout);
  for (int round = 0; round < 12; ++round) {
    const auto before = state_of(table);
    for (std::uint32_t edits = 1 + any_below(3); edits > 0; --edits) edit(table);
    const bool is_available = table.update();
    const Timetable fresh(problem, table.plan().layout);
    RC_ASSERT(state_of(table) == state_of(fresh));
    RC_ASSERT(std::abs(table.unused_money() - fresh.unused_money()) < 1e-6);
    if (is_available && any_below(2) == 0) {
      table.keep();
      if (round % 2 == 0) table.renumber();
      RC_ASSERT(state_of(Timetable(problem, table.plan().layout)) == state_of(fresh));
    } else {
      table.undo();
      RC_ASSERT(state_of(table) == before);
    }
  }
}

}  // namespace
}  // namespace taskbag::planner
