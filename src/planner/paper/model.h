#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "planner/problem.h"

// The paper's setting of the model: its machines, and its way to read a DAX.
namespace taskbag::planner::paper {

// It also rescales the workload: per hour, runtimes count 1,000 times and sizes 100 times.
enum class Quantum : std::uint8_t { per_second, per_hour };

Market market(Quantum quantum);
Workflow read_workflow(const std::filesystem::path& dax, std::string name, Quantum quantum);

}  // namespace taskbag::planner::paper
