#pragma once

#include <set>

#include "bag/job.h"
#include "proto/wire.pb.h"

namespace taskbag::server {

// Says in the assignment what the task's parents wrote into its inputs.
void expect_inputs(const bag::Job& job, TaskIndex task, pb::Assignment& assignment);

// The parents that are ok, and wrote the inputs that this result found missing or changed.
std::set<TaskIndex> writers_of_spoiled_inputs(const bag::Job& job, const pb::Result& result);

// The tasks that are ok, but whose outputs a dependant found missing or changed.
std::set<TaskIndex> writers_of_spoiled_files(const bag::Job& job);

}  // namespace taskbag::server
