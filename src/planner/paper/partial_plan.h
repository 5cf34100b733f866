#pragma once

#include <cstdint>
#include <vector>

#include "planner/arrival.h"
#include "planner/plan.h"
#include "planner/problem.h"

namespace taskbag::planner::paper {

// A plan for the tasks placed so far. A task goes after the last one on its cores. Uploads are not billed here.
class PartialPlan {
 public:
  // The task to place.
  struct Step {
    TaskIndex task = 0;
    std::uint32_t type = 0;  // Of a new machine for it. The task fits it.
    Millis upload = 0;       // Of its largest output.
    std::size_t window = 0;  // The most machines to try in turn, besides those of its parents and the newest.
  };
  struct Placement {
    std::uint32_t machine = 0;  // One past the last for a new one.
    std::uint32_t type = 0;
    std::uint32_t core = 0;
    Millis end = 0;
    Millis finish = 0;  // Of the task's workflow so far.
    // The machine's, with the task on it.
    Millis rented = 0;
    Millis released = 0;
    Millis busy = 0;
    std::int64_t added_quanta = 0;
    double added_money = 0;
    double utilisation = 0;  // The mean over the plan's machines.
  };

  // `slots` says where each task's end is kept until its children are placed. It must outlive the plan.
  PartialPlan(const Problem& problem, const std::vector<std::uint32_t>& slots);

  // Those that no other beats in both the workflow's finish and money, so that none holds the task back for fairness.
  // Returns a count of the work done.
  std::uint64_t list_placements(const Step& step, std::vector<Placement>& placements) const;
  // Without unfairness.
  Score score_with(const Placement& placement) const;
  void place(TaskIndex task, const Placement& placement);

  const std::vector<Millis>& finishes() const { return finishes_; }
  std::vector<Layout::Machine> machines() const;
  std::size_t bytes() const;

 private:
  struct Machine {
    std::uint32_t type = 0;
    std::uint32_t first_core = 0;  // In `free_from_`.
    Millis rented = never;
    Millis released = 0;
    Millis busy = 0;
    std::int64_t quanta = 0;
    double utilisation = 0;
  };
  struct Output {
    Millis end = 0;
    std::uint32_t machine = 0;
  };
  struct TypeUse {
    std::uint32_t machines = 0;
    std::uint32_t newest = 0;
    std::int64_t quanta = 0;
  };

  const Output& output_of(TaskIndex task) const { return outputs_[(*slots_)[task]]; }
  Arrival arrival_at(TaskIndex task, std::uint32_t machine) const;
  void try_machine(const Step& step, std::uint32_t index, const Arrival& arrival,
                   std::vector<Placement>& placements) const;

  const Problem* problem_;
  const std::vector<std::uint32_t>* slots_;
  std::vector<Machine> machines_;
  std::vector<Millis> free_from_;  // For each core.
  std::vector<Output> outputs_;
  std::vector<TypeUse> uses_;
  std::vector<Millis> finishes_;
  Millis makespan_ = 0;
  double utilisation_ = 0;  // The sum over the machines.
};

// Tasks share a slot if they are not needed at once, which keeps a plan small to copy.
std::vector<std::uint32_t> assign_slots(const Problem& problem, const std::vector<TaskIndex>& order);

}  // namespace taskbag::planner::paper
