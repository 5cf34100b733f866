#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "planner/arrival.h"
#include "planner/plan.h"
#include "planner/problem.h"

namespace taskbag::planner {

// The evaluator: the times and the score of a layout, in which each task starts as soon as it can. After an edit it
// works out only what has changed. Edit, call update(), and then keep() or undo().
class Timetable {
 public:
  struct Task {
    Layout::Seat seat;
    std::uint32_t type = 0;
    std::uint32_t width = 0;
    Millis ready = 0;  // When its machine has its data.
    Millis start = 0;
    Millis end = 0;
    Millis begins = 0;    // When its machine must be up. Before `start` if downloads are billed.
    Millis finishes = 0;  // After `end` if uploads are billed.
  };
  struct Machine : Layout::Machine {
    Millis rented = 0;
    Millis released = 0;
    std::int64_t quanta = 0;  // Zero without a task.
  };
  using Queue = std::vector<TaskIndex>;

  Timetable(const Problem& problem, const Layout& layout);

  const Problem& problem() const { return *problem_; }
  const Task& task(TaskIndex task) const { return tasks_[task]; }
  const Machine& machine(std::uint32_t machine) const { return machines_[machine]; }
  std::uint32_t machine_count() const { return static_cast<std::uint32_t>(machines_.size()); }
  // For each of the machine's cores, its tasks in turn.
  const std::vector<Queue>& cores(std::uint32_t machine) const { return cores_[machine]; }
  // Each once, in turn.
  void list_tasks(std::uint32_t machine, Queue& tasks) const;
  const std::vector<Millis>& finishes() const { return finishes_; }
  const std::vector<double>& slowdowns() const { return slowdowns_; }
  const Score& score() const { return score_; }
  // The price of each machine's last quantum, times the square of its unused share. It grows as one nearly empties.
  double unused_money() const { return unused_money_; }
  // A count of steps so far, which stands in for time.
  std::uint64_t work() const { return work_; }
  Plan plan() const;

  // A machine without tasks.
  std::uint32_t spare_machine(std::uint32_t type);
  // The task must fit the type. A core that is too high wraps round.
  void move(TaskIndex task, Layout::Seat seat);
  // Moves the machine's tasks to a spare one. False, with nothing done, if one of them does not fit the type.
  bool retype(std::uint32_t machine, std::uint32_t type);
  void open_at(std::uint32_t machine, Millis opens);

  // False if more machines of a type are in use than are available. Then only undo() may follow.
  bool update();
  void keep();
  void undo();

  // Renumbers the turns 0, 1, 2 by start, which changes no time. Returns the tasks in that order.
  Queue renumber();

 private:
  bool is_before(TaskIndex a, TaskIndex b) const;
  Queue::iterator find(Queue& core, TaskIndex task);
  std::span<Queue> cores_of(const Task& task);
  void seat(TaskIndex task, const Layout::Seat& seat);
  void unseat(TaskIndex task);
  void mark(TaskIndex task);
  void mark_followers(TaskIndex task);
  void touch(std::uint32_t machine);
  void time_task(TaskIndex index);
  void bill(std::uint32_t index);
  void book(const Machine& machine, int sign);
  void rescore();

  const Problem* problem_;
  std::vector<Task> tasks_;
  std::vector<Machine> machines_;
  std::vector<std::vector<Queue>> cores_;
  std::vector<Millis> finishes_;
  std::vector<double> slowdowns_;
  Score score_;
  double unused_money_ = 0;
  std::uint64_t work_ = 0;

  struct TypeUse {
    std::int64_t machines = 0;
    std::int64_t quanta = 0;
    std::vector<std::uint32_t> spares;
  };
  std::vector<TypeUse> uses_;

  // What update() has to look at.
  std::vector<std::pair<double, TaskIndex>> marked_;  // A heap, with the lowest turn on top.
  std::vector<std::uint8_t> is_marked_, is_touched_, has_stale_finish_;
  Queue listed_;

  // What undo() puts back.
  std::vector<std::pair<TaskIndex, Layout::Seat>> old_seats_;
  std::vector<std::pair<TaskIndex, Task>> old_tasks_;
  std::vector<std::pair<std::uint32_t, Machine>> old_machines_;
  std::vector<Millis> old_finishes_;
};

}  // namespace taskbag::planner
