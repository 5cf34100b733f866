#pragma once

#include <string>
#include <string_view>

#include "taskbag/rpc/interface.h"

// The names on which clients and servers must agree.
namespace taskbag::rpc {

// After the name of a queue, for that of its durable calls.
inline constexpr std::string_view durable_suffix = ".durable";

// `chosen`, or else what $TASKBAG_QUEUES says, or else the interface's name. Throws `bad_input`.
std::string queue_for(const std::string& interface, std::string chosen);
std::string full_name(std::string_view interface, const Method& method);

// A hash, so that every server which has the method knows its token without being told.
std::string token_for(std::string_view full_name);
inline bool is_token(std::string_view method) { return method.starts_with('#'); }

std::string nobody_serves(std::string_view queue);

}  // namespace taskbag::rpc
