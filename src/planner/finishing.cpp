#include "planner/finishing.h"

#include <algorithm>
#include <cmath>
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

// With every rental pinned to the time that is paid for, no task that moves forward can raise the rent.
void pin_rentals(Timetable& timetable) {
  for (std::uint32_t index = 0; index < timetable.machine_count(); ++index) {
    const Timetable::Machine& machine = timetable.machine(index);
    const Millis paid = machine.quanta * timetable.problem().types()[machine.type].quantum;
    timetable.open_at(index, std::max<Millis>(machine.released - paid, 0));
  }
  timetable.update();
  timetable.keep();
}

void rent_sooner(Timetable& timetable, std::uint32_t index) {
  Millis free = timetable.machine(index).opens;
  const auto is_free = [&](Millis time) {
    timetable.open_at(index, time);
    return keep_if_free(timetable, [] { return true; });
  };
  if (free == 0 || is_free(0) || !is_free(--free)) return;
  for (Millis dear = 0; free - dear > 1;) {
    const Millis middle = std::midpoint(dear, free);
    (is_free(middle) ? free : dear) = middle;
  }
}

// The first time from `start` on at which the core is idle for long enough, the task itself aside.
Millis first_gap(const Timetable& timetable, const Timetable::Queue& core, TaskIndex task, Millis start) {
  const Millis runtime = timetable.task(task).end - timetable.task(task).start;
  const auto end_of = [&](TaskIndex other) { return timetable.task(other).end; };
  for (auto other = std::ranges::upper_bound(core, start, {}, end_of); other != core.end() && *other != task; ++other) {
    if (timetable.task(*other).start >= start + runtime) break;
    start = end_of(*other);
  }
  return start;
}

void fill_gap(Timetable& timetable, TaskIndex index) {
  const Timetable::Task task = timetable.task(index);
  const auto cores = std::span(timetable.cores(task.seat.machine)).subspan(task.seat.core, task.width);
  Millis start = task.ready;
  for (Millis tried = -1; start < task.start && std::exchange(tried, start) != start;) {
    for (const Timetable::Queue& core : cores) start = first_gap(timetable, core, index, start);
  }
  if (start >= task.start) return;
  // Its turn comes just after those of all that it then waits for.
  double turn = -1;
  for (const Problem::Link& parent : timetable.problem().parents(index)) {
    turn = std::max(turn, timetable.task(parent.task).seat.turn);
  }
  for (const Timetable::Queue& core : cores) {
    const auto next =
        std::ranges::upper_bound(core, start, {}, [&](TaskIndex other) { return timetable.task(other).end; });
    if (next != core.begin()) turn = std::max(turn, timetable.task(*(next - 1)).seat.turn);
  }
  timetable.move(index, {task.seat.machine, task.seat.core, turn + 0x1p-20});
  keep_if_free(timetable, [&] { return timetable.task(index).start < task.start; });
}

double sum_of_starts(const Timetable& timetable) {
  double sum = 0;
  for (TaskIndex task = 0; task < timetable.problem().size(); ++task)
    sum += static_cast<double>(timetable.task(task).start);
  return sum;
}

}  // namespace

Plan hasten(const Problem& problem, const Layout& layout) {
  Timetable timetable(problem, layout);
  const std::uint64_t enough = timetable.work() + most_work;
  const auto fill_gaps = [&] {
    for (const TaskIndex task : timetable.renumber()) {
      if (timetable.work() < enough) fill_gap(timetable, task);
    }
  };
  for (double before = INFINITY; sum_of_starts(timetable) < before && timetable.work() < enough;) {
    before = sum_of_starts(timetable);
    pin_rentals(timetable);
    fill_gaps();
    std::vector<bool> is_done(timetable.machine_count());
    for (const TaskIndex task : timetable.renumber()) {
      const std::uint32_t machine = timetable.task(task).seat.machine;
      if (!is_done[machine]) rent_sooner(timetable, machine);
      is_done[machine] = true;
    }
    // Again, for the gaps before the rentals that are no longer pinned.
    fill_gaps();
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
