#include "planner/timetable.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <ranges>
#include <stdexcept>

namespace taskbag::planner {

Timetable::Timetable(const Problem& problem, const Layout& layout)
    : problem_(&problem),
      tasks_(problem.size()),
      finishes_(problem.workflows().size()),
      slowdowns_(finishes_.size()),
      uses_(problem.types().size()),
      is_marked_(problem.size()),
      has_stale_finish_(finishes_.size()) {
  for (const Layout::Machine& machine : layout.machines) open_at(spare_machine(machine.type), machine.opens);
  Queue in_turn(problem.size());
  std::iota(in_turn.begin(), in_turn.end(), 0);
  std::ranges::sort(in_turn, {}, [&](TaskIndex task) { return std::pair(layout.seats[task].turn, task); });
  std::ranges::fill(is_marked_, 1);
  for (const TaskIndex task : in_turn) seat(task, layout.seats[task]);
  for (const TaskIndex task : in_turn) time_task(task);
  std::ranges::fill(is_marked_, 0);
  update();
  keep();
}

void Timetable::list_tasks(std::uint32_t machine, Queue& tasks) const {
  tasks.clear();
  for (std::uint32_t core = 0; core < cores_[machine].size(); ++core) {
    std::ranges::copy_if(cores_[machine][core], std::back_inserter(tasks),
                         [&](TaskIndex task) { return tasks_[task].seat.core == core; });
  }
  if (cores_[machine].size() > 1) std::ranges::sort(tasks, [&](TaskIndex a, TaskIndex b) { return is_before(a, b); });
}

Plan Timetable::plan() const {
  Plan plan{.score = score_};
  std::vector<std::uint32_t> numbers;
  for (const Machine& machine : machines_) {
    numbers.push_back(static_cast<std::uint32_t>(plan.layout.machines.size()));
    if (machine.quanta > 0) plan.layout.machines.push_back({machine.type, machine.opens});
  }
  plan.layout.seats.reserve(tasks_.size());
  for (const Task& task : tasks_) plan.layout.seats.emplace_back(task.seat).machine = numbers[task.seat.machine];
  return plan;
}

std::uint32_t Timetable::spare_machine(std::uint32_t type) {
  std::vector<std::uint32_t>& spares = uses_[type].spares;
  if (spares.empty()) {
    spares.push_back(machine_count());
    machines_.emplace_back().type = type;
    cores_.emplace_back(problem_->types()[type].cores);
    is_touched_.push_back(0);
  }
  const std::uint32_t machine = spares.back();
  spares.pop_back();
  touch(machine);
  machines_[machine].opens = 0;
  return machine;
}

void Timetable::move(TaskIndex task, Layout::Seat seat) {
  const Layout::Seat old = old_seats_.emplace_back(task, tasks_[task].seat).second;
  touch(old.machine);
  touch(seat.machine);
  mark_followers(task);
  unseat(task);
  this->seat(task, seat);
  mark(task);
  mark_followers(task);
  if (old.machine == seat.machine) return;
  for (const Problem::Link& child : problem_->children(task)) mark(child.task);
  if (!problem_->bills_transfers()) return;
  for (const Problem::Link& parent : problem_->parents(task)) mark(parent.task);
}

bool Timetable::retype(std::uint32_t machine, std::uint32_t type) {
  list_tasks(machine, listed_);
  if (std::ranges::any_of(listed_, [&](TaskIndex task) { return problem_->fit(task, type).width == 0; })) return false;
  const std::uint32_t spare = spare_machine(type);
  const bool gains_cores = cores_[spare].size() > cores_[machine].size();
  std::uint32_t next_core = 0;
  for (const TaskIndex task : listed_) {
    move(task, {spare, gains_cores ? next_core : tasks_[task].seat.core, tasks_[task].seat.turn});
    next_core += tasks_[task].width;
  }
  return true;
}

void Timetable::open_at(std::uint32_t machine, Millis opens) {
  touch(machine);
  machines_[machine].opens = opens;
  for (const Queue& core : cores_[machine]) {
    for (const TaskIndex task : core) mark(task);
  }
}

bool Timetable::update() {
  old_finishes_ = finishes_;
  for (auto& [turn, task] : marked_) turn = tasks_[task].seat.turn;
  std::ranges::make_heap(marked_, std::greater());
  for (std::size_t timed = 0; !marked_.empty(); ++timed) {
    if (timed == tasks_.size()) throw std::logic_error("The planner has put a task's turn before its parent's.");
    std::ranges::pop_heap(marked_, std::greater());
    const TaskIndex task = marked_.back().second;
    marked_.pop_back();
    is_marked_[task] = 0;
    std::size_t heap = marked_.size();
    time_task(task);
    while (heap < marked_.size()) std::push_heap(marked_.data(), marked_.data() + ++heap, std::greater());
  }
  for (const auto& [machine, old] : old_machines_) bill(machine);
  for (std::uint32_t workflow = 0; workflow < finishes_.size(); ++workflow) {
    if (std::exchange(has_stale_finish_[workflow], 0) == 0) continue;
    finishes_[workflow] = 0;
    for (const TaskIndex exit : problem_->exits(workflow)) {
      finishes_[workflow] = std::max(finishes_[workflow], tasks_[exit].end);
    }
    work_ += problem_->exits(workflow).size();
  }
  rescore();
  return std::ranges::equal(uses_, problem_->types(), std::less_equal(), &TypeUse::machines, &MachineType::available);
}

void Timetable::keep() {
  for (const auto& [machine, old] : old_machines_) {
    is_touched_[machine] = 0;
    if (machines_[machine].quanta == 0) uses_[old.type].spares.push_back(machine);
  }
  old_seats_.clear();
  old_tasks_.clear();
  old_machines_.clear();
}

void Timetable::undo() {
  for (const auto& [task, old] : std::views::reverse(old_tasks_)) tasks_[task] = old;
  for (const auto& [task, old] : std::views::reverse(old_seats_)) {
    unseat(task);
    seat(task, old);
  }
  for (const auto& [machine, old] : old_machines_) {
    book(machines_[machine], -1);
    book(machines_[machine] = old, 1);
  }
  finishes_ = old_finishes_;
  rescore();
  keep();
}

Timetable::Queue Timetable::renumber() {
  Queue order(tasks_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](TaskIndex a) { return std::tuple(tasks_[a].start, tasks_[a].end, tasks_[a].seat.turn, a); });
  for (std::size_t turn = 0; turn < order.size(); ++turn) tasks_[order[turn]].seat.turn = static_cast<double>(turn);
  work_ += 16 * order.size();
  return order;
}

bool Timetable::is_before(TaskIndex a, TaskIndex b) const {
  const double first = tasks_[a].seat.turn;
  const double second = tasks_[b].seat.turn;
  return first < second || (first == second && a < b);
}

Timetable::Queue::iterator Timetable::find(Queue& core, TaskIndex task) {
  return std::ranges::lower_bound(core, task, [&](TaskIndex a, TaskIndex b) { return is_before(a, b); });
}

std::span<Timetable::Queue> Timetable::cores_of(const Task& task) {
  return std::span(cores_[task.seat.machine]).subspan(task.seat.core, task.width);
}

void Timetable::seat(TaskIndex task, const Layout::Seat& seat) {
  Task& seated = tasks_[task];
  seated.seat = seat;
  seated.type = machines_[seat.machine].type;
  seated.width = problem_->fit(task, seated.type).width;
  const std::uint32_t cores = problem_->types()[seated.type].cores;
  if (seat.core + seated.width > cores) seated.seat.core = std::min(seat.core % cores, cores - seated.width);
  for (Queue& core : cores_of(seated)) core.insert(find(core, task), task);
  work_ += 8 * seated.width;
}

void Timetable::unseat(TaskIndex task) {
  for (Queue& core : cores_of(tasks_[task])) core.erase(find(core, task));
}

void Timetable::mark(TaskIndex task) {
  ++work_;
  if (std::exchange(is_marked_[task], 1) == 0) marked_.emplace_back(tasks_[task].seat.turn, task);
}

void Timetable::mark_followers(TaskIndex task) {
  for (Queue& core : cores_of(tasks_[task])) {
    if (core.back() != task) mark(*(find(core, task) + 1));
  }
}

void Timetable::touch(std::uint32_t machine) {
  if (std::exchange(is_touched_[machine], 1) == 0) old_machines_.emplace_back(machine, machines_[machine]);
}

void Timetable::time_task(TaskIndex index) {
  Task& task = tasks_[index];
  const std::vector<MachineType>& types = problem_->types();
  const MachineType& type = types[task.type];
  const Task old = old_tasks_.emplace_back(index, task).second;

  Arrival arrival;
  for (const auto& [parent, bytes] : problem_->parents(index)) {
    const Task& source = tasks_[parent];
    arrival.add(source.end, bytes, source.seat.machine == task.seat.machine ? nullptr : &types[source.type]);
  }
  task.start = task.ready = arrival.ready(type, machines_[task.seat.machine].opens);
  for (Queue& core : cores_of(task)) {
    if (core.front() != index) task.start = std::max(task.start, tasks_[*(find(core, index) - 1)].end);
  }
  task.begins = task.start;
  task.finishes = task.end = task.start + problem_->fit(index, task.type).runtime;
  work_ += (16 * task.width) + problem_->parents(index).size();
  if (problem_->bills_transfers()) {
    double largest = 0;
    for (const auto& [child, bytes] : problem_->children(index)) {
      if (tasks_[child].seat.machine != task.seat.machine) largest = std::max(largest, bytes);
    }
    task.begins -= arrival.download(type);
    task.finishes += type.transfer(largest);
    work_ += problem_->children(index).size();
  }

  if (task.begins != old.begins || task.finishes != old.finishes) touch(task.seat.machine);
  if (task.end == old.end) return;
  mark_followers(index);
  for (const Problem::Link& child : problem_->children(index)) mark(child.task);
  const std::uint32_t workflow = problem_->workflow_of(index);
  if (problem_->children(index).empty() && std::max(task.end, old.end) >= finishes_[workflow]) {
    has_stale_finish_[workflow] = 1;
  }
}

void Timetable::bill(std::uint32_t index) {
  Machine& machine = machines_[index];
  const MachineType& type = problem_->types()[machine.type];
  book(machine, -1);
  Millis up = never;
  machine.released = 0;
  for (const Queue& core : cores_[index]) {
    for (const TaskIndex task : core) {
      up = std::min(up, tasks_[task].begins);
      machine.released = std::max(machine.released, tasks_[task].finishes);
    }
    work_ += 1 + (core.size() / 2);
  }
  machine.rented = up == never ? 0 : up - type.boot;
  machine.quanta = up == never ? 0 : type.quanta(machine.released - machine.rented);
  book(machine, 1);
  work_ += 8;
}

void Timetable::book(const Machine& machine, int sign) {
  if (machine.quanta == 0) return;
  const MachineType& type = problem_->types()[machine.type];
  uses_[machine.type].machines += sign;
  uses_[machine.type].quanta += sign * machine.quanta;
  const Millis paid = machine.quanta * type.quantum;
  const Millis last = machine.quanta == type.quanta(0) ? paid : type.quantum;  // The minimum goes as a whole.
  const double unused =
      static_cast<double>(paid - type.margin - (machine.released - machine.rented)) / static_cast<double>(last);
  unused_money_ += sign * unused * unused * static_cast<double>(last) * type.price_per_milli();
}

void Timetable::rescore() {
  score_ = {};
  for (std::size_t type = 0; type < uses_.size(); ++type) {
    score_.money += static_cast<double>(uses_[type].quanta) * problem_->types()[type].price;
  }
  for (std::size_t workflow = 0; workflow < finishes_.size(); ++workflow) {
    score_.makespan = std::max(score_.makespan, finishes_[workflow]);
    slowdowns_[workflow] = problem_->slowdown(workflow, finishes_[workflow]);
  }
  score_.unfairness = unfairness_of(slowdowns_);
  work_ += 8 + uses_.size() + (2 * finishes_.size());
}

}  // namespace taskbag::planner
