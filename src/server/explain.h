#pragma once

#include <string>
#include <vector>

#include "bag/bag.h"
#include "server/worker_service.h"

// Why a job or a task is where it is, in words.
namespace taskbag::server {

// What holds the job up that will not pass by itself soon. Empty if it is simply running or waiting for its turn.
std::vector<std::string> obstacles(const bag::Bag& bag, const WorkerService& workers, const bag::Job& job, Time now);

// For a task that has not ended, or is blocked.
std::string explain(const bag::Bag& bag, const WorkerService& workers, const bag::Job& job, TaskIndex task, Time now);

}  // namespace taskbag::server
