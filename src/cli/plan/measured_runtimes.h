#pragma once

#include <string>

#include "cli/arguments.h"
#include "cli/console.h"
#include "workflow/graph.h"

namespace taskbag::cli {

// Gives tasks without a runtime the one from their last ok run, and says so. It makes no bag where there is none.
// `graph` has no sub-workflows. Its earlier jobs ran in its directory, under its own name or as `job_name`.
void add_measured_runtimes(const Arguments& arguments, Console& console, const std::string& job_name,
                           workflow::Graph& graph);

}  // namespace taskbag::cli
