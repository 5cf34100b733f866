#pragma once

#include <vector>

#include "cli/submission.h"

namespace taskbag::cli {

// Gives each job the earlier results that still hold: those of steps whose declared outputs are up to date, and under
// --resume also the others from the newest job of its name.
void resume(const Arguments& arguments, Console& console, BagClient& bag, std::vector<NewJob>& jobs);

// For --dry-run: prints the commands that would run.
Exit dry_run(const Arguments& arguments, Console& console, std::vector<NewJob> jobs);

}  // namespace taskbag::cli
