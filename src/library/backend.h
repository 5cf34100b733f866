#pragma once

#include <string>
#include <string_view>

#include "client/broker.h"

namespace taskbag::library {

// What holds the queues at an address that has been located.
const client::Backend& backend_for(const Address& address);

// Throws `bad_input` if the payload is past the limit.
void check_payload(std::string_view payload);

// The answer of a task that has ended. Throws if it has none.
std::string answer_of(std::string_view queue, Listed task);

}  // namespace taskbag::library
