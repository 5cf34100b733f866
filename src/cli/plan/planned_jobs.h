#pragma once

#include <vector>

#include "cli/plan/saved_plan.h"
#include "cli/submission.h"

namespace taskbag::cli {

// The plan's workflows as jobs, whose tasks expect their planned durations. Refuses a workflow that has changed.
std::vector<NewJob> draft_planned_jobs(const Arguments& arguments, Console& console, const SavedPlan& plan);

// The plan without the tasks that the jobs keep, and without the time that those leave empty before the others. A
// machine that has none left is rented `never`.
SavedPlan rest_of(SavedPlan plan, const std::vector<NewJob>& jobs);

// Gives the jobs to that run of the plan, and each task its machine and its turn.
void place_tasks(const SavedPlan& plan, std::uint64_t run, std::vector<NewJob>& jobs);

}  // namespace taskbag::cli
