#pragma once

#include "bag/job.h"
#include "bag/queue_pages.h"

// Whether and when a task is tried again. Failing, timing out and losing a worker each have their own budget.
// Each returns the time as a record holds it: 0 means never.
namespace taskbag::dispatch {

std::int64_t retry_time(const bag::Job& job, const pb::Result& result, Time now);
std::int64_t retry_time(const bag::QueueTask& task, bool lost, Time now);

}  // namespace taskbag::dispatch
