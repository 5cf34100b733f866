#pragma once

#include "client/broker.h"

// The queues of a taskbag server or cluster, as a Backend.
namespace taskbag::client {

std::shared_ptr<Broker> connect_to_bag(Address address);
std::unique_ptr<Intake> consume_from_bag(Address address, Intake::Work work, ConsumerOptions options);

inline constexpr Backend bag_backend{.connect = connect_to_bag, .consume = consume_from_bag};

}  // namespace taskbag::client
