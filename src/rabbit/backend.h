#pragma once

#include <memory>

#include "client/broker.h"

// The library's queues on the broker at `address.broker`.
namespace taskbag::rabbit {

std::shared_ptr<client::Broker> connect(Address address);
std::unique_ptr<client::Intake> consume(Address address, client::Intake::Work work, ConsumerOptions options);

inline constexpr client::Backend backend{connect, consume};

}  // namespace taskbag::rabbit
