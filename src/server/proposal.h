#pragma once

#include "bag/bag.h"
#include "proto/wire.pb.h"

namespace taskbag::server {

// Checks the steps that a running attempt wants to add, and gives each its id: the adder's, a slash, and its own or
// else its number. Throws `conflict` for an outdated attempt, and `bad_input`.
pb::Record propose(const bag::Bag& bag, const pb::Submit::Job& request,
                   google::protobuf::RepeatedPtrField<pb::Tasks> parts);

}  // namespace taskbag::server
