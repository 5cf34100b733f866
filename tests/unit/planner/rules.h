#pragma once

#include <algorithm>
#include <cmath>
#include <sstream>
#include <string>
#include <vector>

#include "planner/plan.h"
#include "planner/problem.h"

// The rules of the model, written again without the planner's own arithmetic, as a check on it.
namespace taskbag::planner {

inline bool is_close(double a, double b) { return std::abs(a - b) <= 1e-9 * std::max({1.0, a, b}); }

inline Millis ceiling(double amount, double rate) { return static_cast<Millis>(std::ceil(amount / rate)); }

// A schedule under examination. Its tasks may be moved, and everything else follows from them.
struct Audit {
  const MachineType& type_of(TaskIndex task) const {
    return problem.types()[plan.machines.at(plan.tasks.at(task).machine).type];
  }
  bool are_together(TaskIndex a, TaskIndex b) const { return plan.tasks[a].machine == plan.tasks[b].machine; }
  Millis runtime(TaskIndex task) const {
    return ceiling(static_cast<double>(problem.task(task).work), type_of(task).speed);
  }

  // Of the largest of those edges that lead to another machine.
  Millis transfer(TaskIndex task, std::span<const Problem::Link> links) const {
    Millis longest = 0;
    for (const auto& [other, bytes] : links) {
      if (!are_together(task, other)) longest = std::max(longest, ceiling(bytes, type_of(task).bandwidth));
    }
    return longest;
  }
  Millis billed_transfer(TaskIndex task, std::span<const Problem::Link> links) const {
    return problem.bills_transfers() ? transfer(task, links) : 0;
  }

  Millis ready(TaskIndex task) const {
    Millis uploaded = type_of(task).boot;
    for (const auto& [parent, bytes] : problem.parents(task)) {
      const Millis upload = are_together(task, parent) ? 0 : ceiling(bytes, type_of(parent).bandwidth);
      uploaded = std::max(uploaded, plan.tasks[parent].end + upload);
    }
    return uploaded + transfer(task, problem.parents(task));
  }

  bool collides(TaskIndex task) const {
    const Schedule::Task& own = plan.tasks[task];
    return std::ranges::any_of(plan.tasks, [&](const Schedule::Task& other) {
      return &other != &own && other.machine == own.machine && other.start < own.end && own.start < other.end &&
             other.core < own.core + own.cores && own.core < other.core + other.cores;
    });
  }

  // A machine without tasks is rented `never`.
  std::vector<Schedule::Machine> rentals() const {
    std::vector<Schedule::Machine> machines(plan.machines.size(), {.rented = never});
    for (TaskIndex index = 0; index < problem.size(); ++index) {
      const Schedule::Task& task = plan.tasks[index];
      const MachineType& type = type_of(index);
      Schedule::Machine& own = machines[task.machine];
      own.rented = std::min(own.rented, task.start - billed_transfer(index, problem.parents(index)) - type.boot);
      own.released = std::max(own.released, task.end + billed_transfer(index, problem.children(index)));
      const auto charged = static_cast<double>(std::max({own.released - own.rented, type.minimum, Millis{1}}));
      own.money = type.price * std::ceil(charged / static_cast<double>(type.quantum));
    }
    return machines;
  }

  double money() const {
    double sum = 0;
    for (const Schedule::Machine& machine : rentals()) sum += machine.money;
    return sum;
  }

  std::vector<Millis> finishes() const {
    std::vector<Millis> ends(problem.workflows().size());
    for (TaskIndex task = 0; task < problem.size(); ++task) {
      ends[problem.workflow_of(task)] = std::max(ends[problem.workflow_of(task)], plan.tasks[task].end);
    }
    return ends;
  }

  double unfairness() const {
    std::vector<double> slowdowns;
    double mean = 0;
    for (const Millis finish : finishes()) {
      const double alone = problem.alone(slowdowns.size());
      mean += slowdowns.emplace_back(alone > 0 ? static_cast<double>(finish) / alone : 1);
    }
    mean /= static_cast<double>(slowdowns.size());
    double sum = 0;
    for (const double slowdown : slowdowns) sum += std::abs(slowdown - mean);
    return sum;
  }

  std::string fault_of_task(TaskIndex index) const {
    const Schedule::Task& task = plan.tasks[index];
    const MachineType& type = type_of(index);
    if (task.core + task.cores > type.cores) return "is on cores that do not exist";
    if (task.cores < problem.task(index).cores) return "has too few cores";
    if (type.memory > 0 && problem.task(index).memory * type.cores > type.memory * task.cores) return "lacks memory";
    if (task.end - task.start != runtime(index)) return "has the wrong runtime";
    if (task.start < ready(index)) return "starts before its machine has its data";
    return collides(index) ? "shares a core" : "";
  }

  // Empty if the plan is feasible and says the truth about itself.
  std::string fault() const {
    for (TaskIndex task = 0; task < problem.size(); ++task) {
      if (const auto what = fault_of_task(task); !what.empty()) return "task " + std::to_string(task) + " " + what;
    }
    const std::vector<Schedule::Machine> due = rentals();
    for (std::size_t index = 0; index < due.size(); ++index) {
      const Schedule::Machine& machine = plan.machines[index];
      if (machine.rented != due[index].rented || machine.released != due[index].released) return "a rental is wrong";
      if (!is_close(machine.money, due[index].money)) return "a bill is wrong";
      const auto alike = std::ranges::count(plan.machines, machine.type, &Schedule::Machine::type);
      if (alike > problem.types()[machine.type].available) return "more machines are rented than are available";
    }
    if (plan.finishes != finishes()) return "a finish is wrong";
    if (plan.score.makespan != std::ranges::max(finishes())) return "the makespan is wrong";
    if (!is_close(plan.score.money, money())) return "the money is wrong";
    return is_close(plan.score.unfairness, unfairness()) ? "" : "the unfairness is wrong";
  }

  // Names a task that could start earlier on its cores at no cost, with all others left in place. Else empty.
  std::string held_task() {
    for (TaskIndex index = 0; index < problem.size(); ++index) {
      Schedule::Task& task = plan.tasks[index];
      const Schedule::Task was = task;
      const Millis up = plan.machines[task.machine].rented + type_of(index).boot;
      std::vector<Millis> starts{ready(index), was.start - 1, up + billed_transfer(index, problem.parents(index))};
      for (const Schedule::Task& other : plan.tasks) {
        if (other.machine == task.machine) starts.push_back(other.end);
      }
      for (const Millis start : starts) {
        if (start >= was.start || start < ready(index)) continue;
        task.start = start;
        task.end = start + runtime(index);
        const bool is_free = !collides(index) && money() <= plan.score.money + 1e-9;
        task = was;
        if (is_free) return "task " + std::to_string(index) + " could start at " + std::to_string(start);
      }
    }
    return "";
  }

  std::string listing() const {
    std::ostringstream text;
    for (TaskIndex index = 0; index < problem.size(); ++index) {
      const Schedule::Task& task = plan.tasks[index];
      text << "; " << index << " on " << task.machine << "." << task.core << "+" << task.cores << " ready "
           << ready(index) << " runs " << task.start << "-" << task.end << " after";
      for (const Problem::Link& parent : problem.parents(index)) text << " " << parent.task;
    }
    return text.str();
  }

  const Problem& problem;
  Schedule plan;
};

}  // namespace taskbag::planner
