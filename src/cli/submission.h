#pragma once

#include <functional>
#include <vector>

#include "bag/job.h"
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
// `adjust` sees each workflow before it is drafted.
std::vector<NewJob> draft_jobs(const Arguments& arguments, Console& console,
                               const std::function<void(workflow::Graph&)>& adjust = {});

// The job as a server would hold it.
bag::Job as_job(const workflow::Draft& draft);

// Appends `step`, with the policy, parents and estimate that `task` has in `job`. Returns the bytes that this takes.
std::size_t append_step(pb::Tasks& part, const bag::Job& job, TaskIndex task, const pb::Step& step);

// Stores all of the jobs or none, and returns the first one's id. The others follow it. It uses up the drafts' parts.
std::uint64_t submit(BagClient& bag, std::vector<NewJob>& jobs, pb::Request request = {});

}  // namespace taskbag::cli
