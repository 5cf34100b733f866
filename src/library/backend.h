#pragma once

#include <string_view>

#include "client/broker.h"

namespace taskbag::library {

// What holds the queues at an address that has been located.
const client::Backend& backend_for(const Address& address);

// Throws `bad_input` if the payload is past the limit.
void check_payload(std::string_view payload);

// For a task that is dead, gone or unknown.
Error lack_of_answer(std::string_view queue, const Listed& task);

}  // namespace taskbag::library
