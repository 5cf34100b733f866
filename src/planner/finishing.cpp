#include "planner/finishing.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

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
    const Millis paid = timetable.problem().types()[machine.type].covered_by(machine.quanta);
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

// The first time at which the cores are idle for long enough to run the task. It looks no further than `before`.
Millis first_gap(const Timetable& timetable, std::span<const Timetable::Queue> cores, TaskIndex index, Millis before,
                 std::uint64_t& looks) {
  const Timetable::Task& task = timetable.task(index);
  const auto end_of = [&](TaskIndex other) { return timetable.task(other).end; };
  Millis start = task.ready;
  for (Millis tried = -1; start < before && std::exchange(tried, start) != start;) {
    for (const Timetable::Queue& core : cores) {
      ++looks;
      for (auto other = std::ranges::upper_bound(core, start, {}, end_of); other != core.end(); ++other, ++looks) {
        if (*other == index || start >= before || timetable.task(*other).start >= start + task.end - task.start) break;
        start = end_of(*other);
      }
    }
  }
  return start;
}

// Moves the task to the first gap on its machine. After very many looks, only its own cores are searched.
void fill_gap(Timetable& timetable, TaskIndex index, std::uint64_t& looks) {
  const Timetable::Task task = timetable.task(index);
  const std::span machine(timetable.cores(task.seat.machine));
  std::uint32_t first_core = task.seat.core;
  Millis start =
      std::min(first_gap(timetable, machine.subspan(first_core, task.width), index, task.start, looks), task.start);
  for (std::uint32_t core = 0; core + task.width <= machine.size() && start > task.ready && looks < most_work; ++core) {
    if (core == task.seat.core) continue;
    const Millis gap = first_gap(timetable, machine.subspan(core, task.width), index, start, looks);
    if (gap < start) std::tie(first_core, start) = std::pair(core, gap);
  }
  if (start == task.start) return;
  // Its turn comes just after those of all that it then waits for.
  double turn = -1;
  for (const Problem::Link& parent : timetable.problem().parents(index)) {
    turn = std::max(turn, timetable.task(parent.task).seat.turn);
  }
  for (const Timetable::Queue& core : machine.subspan(first_core, task.width)) {
    const auto next =
        std::ranges::upper_bound(core, start, {}, [&](TaskIndex other) { return timetable.task(other).end; });
    if (next != core.begin()) turn = std::max(turn, timetable.task(*(next - 1)).seat.turn);
  }
  // Earlier moves may have put the turns out of step with the times. Its own turn is still before its children's.
  timetable.move(index, {task.seat.machine, first_core, std::min(turn + 0x1p-20, task.seat.turn)});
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
  std::uint64_t looks = 0;
  const auto fill_gaps = [&] {
    for (const TaskIndex task : timetable.renumber()) {
      if (timetable.work() < enough) fill_gap(timetable, task, looks);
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
  std::ranges::sort(order, {},
                    [&](std::uint32_t machine) { return std::pair(timetable.machine(machine).rented, machine); });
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
