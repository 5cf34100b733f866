#pragma once

#include <string>
#include <vector>

#include "cli/command.h"

namespace taskbag::cli {

// What `run` takes only for plans.
std::vector<Option> plan_run_options();

// `run --plan`. `sequel` is the command that continues it.
Exit run_plan(const Arguments& arguments, Console& console, const std::string& sequel);
// `run --release`.
Exit release_machines(const Arguments& arguments, Console& console);

}  // namespace taskbag::cli
