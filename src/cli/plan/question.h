#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/arguments.h"
#include "cli/console.h"
#include "planner/search.h"

namespace taskbag::cli {

// What the user wants planned.
struct Question {
  struct Source {
    std::string path;       // Absolute.
    std::string directory;  // Where its tasks run.
    std::string fingerprint;
  };

  planner::Problem problem;
  planner::Request request;
  std::vector<Source> sources;               // One for each workflow.
  std::vector<std::string> inputs;           // The files that were read.
  std::optional<std::string> paper_quantum;  // Only under --paper.
};

// Reads and checks the files that the arguments name, and prints their warnings.
Question read_question(const Arguments& arguments, Console& console);

}  // namespace taskbag::cli
