#pragma once

#include "bag/bag.h"
#include "dispatch/ranking.h"
#include "proto/wire.pb.h"

namespace taskbag::server {

// Whether any new worker could run its tasks: it is bound to no `taskbag run`, named worker or plan.
bool is_open_to_all(const bag::Job& job);

pb::Demand demand_of(const bag::Bag& bag, const dispatch::Ranking& ranking);

}  // namespace taskbag::server
