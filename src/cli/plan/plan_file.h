#pragma once

#include <cstddef>
#include <string>

#include "cli/plan/question.h"
#include "workflow/graph.h"

namespace taskbag::cli {

inline constexpr int plan_file_version = 1;

// Changes with the tasks of a workflow, their commands, files, needs and declared runtimes, and their dependencies.
std::string fingerprint(const workflow::Graph& graph);

// The JSON document that docs/planning.md describes. `pick` is an index into the answer's plans.
std::string plan_file(const Question& question, const planner::Answer& answer, std::size_t pick);

}  // namespace taskbag::cli
