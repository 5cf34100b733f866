#include "planner/finishing.h"

#include <algorithm>
#include <numeric>

#include "planner/timetable.h"

namespace taskbag::planner {

namespace {

// Each pass can make room for the next, and in a large plan one change can move everything after it.
constexpr std::uint64_t most_work = 30'000'000;

// Keeps the edit if it costs no money and delays no workflow, and if `is_gain` then holds.
bool keep_if_free(Timetable& timetable, auto is_gain) {
  const double money = timetable.score().money;
  const std::vector<Millis> finishes = timetable.finishes();
  const bool is_free = timetable.update() && timetable.score().money <= money &&
                       std::ranges::equal(timetable.finishes(), finishes, std::less_equal()) && is_gain();
  is_free ? timetable.keep() : timetable.undo();
  return is_free;
}

bool rent_sooner(Timetable& timetable, std::uint32_t machine) {
  const Millis opens = timetable.machine(machine).opens;
  const auto is_free = [&](Millis time) {
    timetable.open_at(machine, time);
    return keep_if_free(timetable, [] { return true; });
  };
  if (opens == 0) return false;
  if (is_free(0)) return true;
  if (!is_free(opens - 1)) return false;
  for (Millis dear = 0, free = opens - 1; free - dear > 1;) {
    const Millis middle = std::midpoint(dear, free);
    (is_free(middle) ? free : dear) = middle;
  }
  return true;
}

// Turns must be in the order of starts.
bool fill_gap(Timetable& timetable, TaskIndex index) {
  const Timetable::Task task = timetable.task(index);
  double parents_turn = -1;
  for (const Problem::Link& parent : timetable.problem().parents(index)) {
    parents_turn = std::max(parents_turn, timetable.task(parent.task).seat.turn);
  }
  const Timetable::Queue& core = timetable.cores(task.seat.machine)[task.seat.core];
  const Millis runtime = task.end - task.start;
  const auto start_of = [&](TaskIndex other) { return timetable.task(other).start; };
  for (auto at = std::ranges::lower_bound(core, task.ready + runtime, {}, start_of) - core.begin();
       at < std::ssize(core) && start_of(core[at]) < task.start; ++at) {
    const Timetable::Task* before = at == 0 ? nullptr : &timetable.task(core[at - 1]);
    if (before != nullptr && before->end + runtime > start_of(core[at])) continue;
    const double low = std::max(parents_turn, before != nullptr ? before->seat.turn : -1);
    const double high = timetable.task(core[at]).seat.turn;
    if (high - low < 1e-6) continue;
    timetable.move(index, {task.seat.machine, task.seat.core, std::midpoint(low, high)});
    if (keep_if_free(timetable, [&] { return start_of(index) < task.start; })) return true;
  }
  return false;
}

}  // namespace

Plan hasten(const Problem& problem, const Layout& layout) {
  Timetable timetable(problem, layout);
  const std::uint64_t enough = timetable.work() + most_work;
  for (bool has_changed = true; std::exchange(has_changed, false) && timetable.work() < enough;) {
    for (std::uint32_t machine = 0; machine < timetable.machine_count(); ++machine) {
      has_changed |= rent_sooner(timetable, machine);
    }
    for (const TaskIndex task : timetable.renumber()) {
      if (timetable.work() < enough) has_changed |= fill_gap(timetable, task);
    }
  }
  return timetable.plan();
}

Schedule write_out(const Problem& problem, const Layout& layout) {
  const Timetable timetable(problem, layout);
  Schedule schedule{.score = timetable.score(), .finishes = timetable.finishes()};
  std::vector<std::uint32_t> order(timetable.machine_count());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::uint32_t machine) { return timetable.machine(machine).rented; });
  std::vector<std::uint32_t> numbers(order.size());
  for (const std::uint32_t index : order) {
    const Timetable::Machine& machine = timetable.machine(index);
    numbers[index] = static_cast<std::uint32_t>(schedule.machines.size());
    schedule.machines.push_back({machine.type, machine.rented, machine.released,
                                 problem.types()[machine.type].bill(machine.released - machine.rented)});
  }
  for (TaskIndex index = 0; index < problem.size(); ++index) {
    const Timetable::Task& task = timetable.task(index);
    schedule.tasks.push_back({numbers[task.seat.machine], task.seat.core, task.width, task.start, task.end});
  }
  return schedule;
}

}  // namespace taskbag::planner
