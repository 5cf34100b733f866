#pragma once

#include <map>
#include <optional>

#include "bag/job.h"
#include "cli/bag_client.h"

namespace taskbag::cli {

// Results of earlier jobs, by the task of a new job that they belong to.
using Kept = std::map<TaskIndex, pb::Result>;

// Makes a result of this job fit to be kept by another.
void note_origin(const pb::JobSummary& job, pb::Result& result);

// The recent jobs, newest first, whose steps had outputs in this directory.
std::vector<pb::JobSummary> jobs_that_wrote_in(BagClient& bag, const std::string& directory);

// The last ok result of each step of `job`. A step is known by its id in the `resumed` job, and else by its outputs.
Kept last_results(BagClient& bag, const bag::Job& job, const std::optional<pb::JobSummary>& resumed,
                  const std::vector<pb::JobSummary>& earlier);

}  // namespace taskbag::cli
