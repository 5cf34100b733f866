#pragma once

#include "proto/wire.pb.h"
#include "view/json.h"

// Queues in JSON.
namespace taskbag::inline view {

Json queue_json(const pb::Queues::Queue& queue);
// The caller spells the id: a browser cannot hold every one as a number.
Json dead_task_json(const pb::Queues::Dead& task, const Json& id);

}  // namespace taskbag::inline view
