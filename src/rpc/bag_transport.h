#pragma once

#include "taskbag/rpc/transport.h"

// The two ends of calls that a bag's server relays.
namespace taskbag::rpc {

std::unique_ptr<Route> bag_route(Address address, Route::Listener& listener);
std::unique_ptr<Station> bag_station(Address address, Station::Size size);

}  // namespace taskbag::rpc
