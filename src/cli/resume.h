#pragma once

#include <vector>

#include "cli/submission.h"

namespace taskbag::cli {

// Under --resume: gives each job the results that still hold from the newest job of its name.
void resume(const Arguments& arguments, Console& console, BagClient& bag, std::vector<NewJob>& jobs);

// For --dry-run: prints the commands that would run.
Exit dry_run(const Arguments& arguments, Console& console, std::vector<NewJob> jobs);

}  // namespace taskbag::cli
