#pragma once

#include <memory>
#include <mutex>

#include "client/broker.h"
#include "rabbit/publisher.h"

namespace taskbag::rabbit {

// A Producer's window of unconfirmed tasks. The mutex is that of the publisher's loop, and both outlive the feed.
std::unique_ptr<client::Feed> feed(std::mutex& mutex, Publisher& publisher, std::string_view queue,
                                   const PutOptions& options, std::uint64_t window);

}  // namespace taskbag::rabbit
