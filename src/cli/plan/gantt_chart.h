#pragma once

#include <cstdint>
#include <string>

#include "planner/plan.h"
#include "planner/problem.h"

namespace taskbag::cli {

// An element for each task is what makes a large page slow. Plain bars are one shape for each workflow.
enum class TaskDetail : std::uint8_t { named_bars, plain_bars, none };

// SVG with a row for each machine, and in it a lane for each core.
std::string gantt_chart(const planner::Problem& problem, const planner::Schedule& plan, TaskDetail detail);

}  // namespace taskbag::cli
