#pragma once

#include <string>
#include <vector>

#include "workflow/draft.h"

namespace taskbag::workflow {

// The options as they were typed.
struct SweepInput {
  std::vector<std::string> ranges, line_files, csv_files, params;
  bool shell = false;
  bool nul_separated = false;
  std::vector<std::string> command;
  bool is_call = false;       // The command is the words of expand_call().
  std::vector<Table> tables;  // Rows that have been read already.
  Origin origin = Origin::here;
};

// A task for each row of the cross product of the sources, taken in the order above with the last varying fastest.
// Fills the spec's sweep, columns and name, and the parts' cells. Calls become steps, with no sweep.
Draft draft_sweep(const SweepInput& input);

}  // namespace taskbag::workflow
