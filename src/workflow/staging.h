#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "workflow/graph.h"

namespace taskbag::workflow {

// An input that lies elsewhere, and must appear in the job's directory before the job starts.
struct StagedInput {
  std::filesystem::path source;
  std::filesystem::path target;
  bool copy = false;  // A link would not do: a task changes the file, or it must be made executable.
  bool is_program = false;
};

// Finds each input that no task makes. Refuses one that is nowhere, or whose name another file has taken.
std::vector<StagedInput> locate_inputs(const Graph& graph);

// Makes the links and copies. It never replaces a file.
void stage_inputs(std::span<const StagedInput> inputs);

}  // namespace taskbag::workflow
