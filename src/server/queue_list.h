#pragma once

#include "server/queue_tallies.h"

namespace taskbag::server {

// A page of the queues by name, or the one that is asked for with the first of its dead tasks.
pb::Queues list_queues(const bag::Bag& bag, const QueueTallies& tallies, const pb::ListQueues& request);

}  // namespace taskbag::server
