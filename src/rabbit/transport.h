#pragma once

#include <memory>

#include "taskbag/address.h"
#include "taskbag/rpc/transport.h"

namespace taskbag::rabbit {

// Remote calls through the broker at `address.broker`. Throws `bad_input` if that is malformed.
std::shared_ptr<rpc::Transport> transport(Address address);

// Its two ends. Each has a connection and a thread of its own.
std::unique_ptr<rpc::Route> route(const Address& address, rpc::Route::Listener& listener);
std::unique_ptr<rpc::Station> station(const Address& address, rpc::Station::Size size);

}  // namespace taskbag::rabbit
