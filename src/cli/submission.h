#pragma once

#include <vector>

#include "bag/id_set.h"
#include "cli/bag_client.h"
#include "cli/command.h"
#include "workflow/draft.h"

namespace taskbag::cli {

// What `run` and `submit` both take.
std::vector<Option> job_options();

struct NewJob {
  workflow::Draft draft;
  bag::IdSet kept;
};

// Reads and checks the jobs that the arguments describe, and prints their warnings. It changes nothing.
std::vector<NewJob> draft_jobs(const Arguments& arguments, Console& console);

// Stores all of the jobs or none, and returns the first one's id. The others follow it. It uses up the drafts' parts.
std::uint64_t submit(BagClient& bag, std::vector<NewJob>& jobs);

}  // namespace taskbag::cli
