#include "planner/moves.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace taskbag::planner {

namespace {

constexpr std::size_t most_followers = 64;

// Leaves the task and those that follow it on its machine.
void list_from(const Timetable& timetable, TaskIndex task, Timetable::Queue& tasks) {
  timetable.list_tasks(timetable.task(task).seat.machine, tasks);
  tasks.erase(tasks.begin(), std::ranges::find(tasks, task));
}

}  // namespace

Moves::Moves(Timetable& timetable, Random& random)
    : timetable_(timetable), problem_(timetable.problem()), random_(random), by_turn_(timetable.renumber()) {}

bool Moves::make_one() {
  const TaskIndex task = random_.below(problem_.size());
  const std::uint32_t percent = random_.below(100);
  if (percent < 34) return join(task, neighbour(task));
  if (percent < 44) return join(task, relative(task));
  if (percent < 68) return swap(task, neighbour(task));
  if (percent < 74) return split(task, false);
  if (percent < 79) return split(task, true);
  if (percent < 86) return merge(task, neighbour(task), false);
  if (percent < 93) return merge(task, neighbour(task), true);
  if (percent < 96) return postpone(seat(task).machine);
  const std::uint32_t type = other_type(timetable_.task(task).type);
  return type != timetable_.task(task).type && timetable_.retype(seat(task).machine, type);
}

// Distances of every order of magnitude are about as likely.
TaskIndex Moves::neighbour(TaskIndex task) {
  const std::size_t count = by_turn_.size();
  const std::size_t reach = std::max<std::size_t>(count >> random_.below(std::bit_width(count / 8) + 1), 1);
  const auto here = static_cast<std::size_t>(std::clamp(seat(task).turn, 0.0, static_cast<double>(count - 1)));
  const std::size_t first = here - std::min(here, reach);
  return by_turn_[first + random_.below(std::min(here + reach + 1, count) - first)];
}

TaskIndex Moves::relative(TaskIndex task) {
  const auto parents = problem_.parents(task);
  const auto children = problem_.children(task);
  if (parents.empty() && children.empty()) return neighbour(task);
  const std::size_t index = random_.below(parents.size() + children.size());
  return index < parents.size() ? parents[index].task : children[index - parents.size()].task;
}

std::uint32_t Moves::other_type(std::uint32_t type) {
  const std::size_t count = problem_.types().size();
  return static_cast<std::uint32_t>((type + 1 + random_.below(count - 1)) % count);
}

bool Moves::fits(TaskIndex task, std::uint32_t machine) const {
  return problem_.fit(task, timetable_.machine(machine).type).width > 0;
}

// The turn is the nearest to the wanted one that lies between those of the task's parents and its children.
void Moves::move_towards(TaskIndex task, Layout::Seat wanted) {
  const double own = seat(task).turn;
  const double way = wanted.turn < own ? -1 : 1;
  double distance = std::abs(wanted.turn - own);
  for (const Problem::Link& link : way < 0 ? problem_.parents(task) : problem_.children(task)) {
    const double room = std::abs(seat(link.task).turn - own);
    // Halving the room again and again would use up the digits.
    distance = std::min(distance, room < 1e-6 ? 0 : room - std::min(room / 2, 0.25));
  }
  wanted.turn = own + (way * distance);
  timetable_.move(task, wanted);
}

bool Moves::join(TaskIndex task, TaskIndex other) {
  Layout::Seat wanted = seat(other);
  if (task == other || !fits(task, wanted.machine)) return false;
  const std::size_t cores = timetable_.cores(wanted.machine).size();
  if (cores > 1 && random_.chance(0.5)) wanted.core = random_.below(cores);
  const bool keeps_turn = wanted.machine != seat(task).machine && random_.chance(0.3);
  wanted.turn = keeps_turn ? seat(task).turn : wanted.turn + random_.between(-0.5, 0.5);
  move_towards(task, wanted);
  return true;
}

bool Moves::swap(TaskIndex task, TaskIndex other) {
  const Layout::Seat ours = seat(task);
  const Layout::Seat theirs = seat(other);
  if (task == other || !fits(task, theirs.machine) || !fits(other, ours.machine)) return false;
  move_towards(task, theirs);
  move_towards(other, ours);
  return true;
}

bool Moves::split(TaskIndex task, bool takes_followers) {
  const std::uint32_t type = random_.chance(0.3) ? timetable_.task(task).type : random_.below(problem_.types().size());
  ours_ = {task};
  if (takes_followers) list_from(timetable_, task, ours_);
  if (std::ranges::any_of(ours_, [&](TaskIndex moved) { return problem_.fit(moved, type).width == 0; })) return false;
  const std::uint32_t machine = timetable_.spare_machine(type);
  for (const TaskIndex moved : ours_) timetable_.move(moved, {machine, seat(moved).core, seat(moved).turn});
  return true;
}

// The task and its followers go to the other's machine, whose own last tasks may come back in exchange.
bool Moves::merge(TaskIndex task, TaskIndex other, bool exchanges) {
  const std::uint32_t here = seat(task).machine;
  const std::uint32_t there = seat(other).machine;
  if (here == there) return false;
  list_from(timetable_, task, ours_);
  theirs_.clear();
  if (exchanges) list_from(timetable_, other, theirs_);
  const auto all_fit = [&](const Timetable::Queue& tasks, std::uint32_t machine) {
    return tasks.size() <= most_followers &&
           std::ranges::all_of(tasks, [&](TaskIndex one) { return fits(one, machine); });
  };
  if (!all_fit(ours_, there) || !all_fit(theirs_, here)) return false;
  const std::uint32_t shift = random_.below(timetable_.cores(there).size());
  for (const TaskIndex moved : ours_) timetable_.move(moved, {there, seat(moved).core + shift, seat(moved).turn});
  for (const TaskIndex moved : theirs_) timetable_.move(moved, {here, seat(moved).core, seat(moved).turn});
  return true;
}

// Renting a machine later saves a quantum if it would have been idle.
bool Moves::postpone(std::uint32_t index) {
  const Timetable::Machine& machine = timetable_.machine(index);
  const bool is_undone = machine.opens > 0 && random_.chance(0.5);
  if (!is_undone && machine.quanta < 2) return false;
  const Millis shorter = problem_.types()[machine.type].covered_by(machine.quanta - 1);
  timetable_.open_at(index, is_undone ? 0 : std::max<Millis>(machine.released - shorter, 0));
  return true;
}

}  // namespace taskbag::planner
