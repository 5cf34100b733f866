#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "planner/machine.h"

namespace taskbag::planner {

// The three objectives. Less is better in each.
struct Score {
  Millis makespan = 0;
  double money = 0;
  double unfairness = 0;  // The sum over the workflows of |slowdown - mean slowdown|.
};

double unfairness_of(std::span<const double> slowdowns);

// Both are inclusive.
struct Limits {
  Millis deadline = never;
  double budget = std::numeric_limits<double>::infinity();

  bool is_in_time(const Score& score) const { return score.makespan <= deadline; }
  bool is_affordable(const Score& score) const { return score.money <= budget * (1 + 1e-12); }
  bool allow(const Score& score) const { return is_in_time(score) && is_affordable(score); }
};

// The decisions that make a plan. Its times follow from them: see Timetable.
struct Layout {
  struct Machine {
    std::uint32_t type = 0;
    Millis opens = 0;  // It is not rented before this.
  };
  struct Seat {
    std::uint32_t machine = 0;
    std::uint32_t core = 0;  // The first of the neighbouring cores that the task takes.
    double turn = 0;         // Each core runs its tasks in this order. A task's turn is after those of its parents.
  };

  std::vector<Machine> machines;  // One without a task is not rented.
  std::vector<Seat> seats;        // For each task.
};

struct Plan {
  Layout layout;
  Score score;
};

// A plan in full, as users get it.
struct Schedule {
  struct Machine {
    std::uint32_t type = 0;
    Millis rented = 0;
    Millis released = 0;
    double money = 0;
  };
  struct Task {
    std::uint32_t machine = 0;
    std::uint32_t core = 0;  // The first of them.
    std::uint32_t cores = 1;
    Millis start = 0;
    Millis end = 0;
  };

  Score score;
  std::vector<Machine> machines;  // In the order of renting. Each runs a task.
  std::vector<Task> tasks;        // Numbered as in the Problem.
  std::vector<Millis> finishes;   // Of each workflow.
};

}  // namespace taskbag::planner
