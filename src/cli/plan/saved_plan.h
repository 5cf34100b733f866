#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "planner/plan.h"

namespace taskbag::cli {

// One plan of a plan file, with what it takes to run it. Its numbers refer to things that exist.
struct SavedPlan {
  struct Workflow {
    std::string name;
    std::string path;
    std::string directory;
    std::optional<std::string> fingerprint;
    planner::Millis finish = 0;
    double slowdown = 1;
    std::vector<std::string> ids;
    std::vector<planner::Schedule::Task> tasks;

    // As the planner would have it, had the workflow ended then.
    double slowdown_at(planner::Millis time) const;
  };

  std::string file;
  std::size_t number = 0;  // From 1.
  std::optional<double> budget;
  planner::Score score;
  std::vector<planner::MachineType> types;
  std::vector<planner::Schedule::Machine> machines;
  std::vector<Workflow> workflows;
};

// `pick` counts from 1, and is the file's own by default. Throws `bad_input`.
SavedPlan read_saved_plan(const std::string& file, std::optional<std::size_t> pick);

}  // namespace taskbag::cli
