#pragma once

#include <string>
#include <string_view>

#include "taskbag/address.h"

namespace taskbag::client {

// How long a remote bag gets to come up with a leader.
inline constexpr Duration remote_patience = std::chrono::seconds(10);

// Fills in what the address leaves to the environment. The bag is remote if the result has an access file.
Address locate(Address address);

// With another patience for a server that has gone. The second also sets that for the first one, with no time limit.
Address with_patience(Address address, Duration patience);
Address with_steady_patience(Address address, Duration patience);

// How a worker tells its tasks where the bag is, whatever their directory. It holds a path, and never a key.
std::string location_text(const Address& address);
Address parse_location(std::string_view text);

}  // namespace taskbag::client
