#include "server/context.h"

#include <fmt/core.h>

#include <algorithm>

#include "os/text.h"

namespace taskbag::server {

void Context::check_room(std::uint64_t bytes) const {
  if (ledger.disk_is_full() && !options.node.empty()) {
    throw Error(ErrorCode::full,
                "etcd's database is over half its quota, so the bag takes no new work. Take tasks or forget jobs.");
  }
  if (ledger.disk_is_full()) {
    throw Error(ErrorCode::full, fmt::format("The disk that holds {} is full, so the bag takes no new work. Free some "
                                             "space, take tasks or forget jobs.",
                                             directory.string()));
  }
  if (bag().stored_bytes() + bytes > options.capacity) {
    throw Error(ErrorCode::full,
                fmt::format("The bag is full: it may hold {} of unfinished work. Let workers catch up, "
                            "or start the server with a larger --capacity.",
                            os::format_size(options.capacity)));
  }
}

void check_name(std::string_view kind, std::string_view name) {
  const auto is_control = [](unsigned char byte) { return byte < ' ' || byte == 0x7f; };
  if (name.empty() || name.size() > limits::name_bytes || std::ranges::any_of(name, is_control)) {
    throw Error(
        ErrorCode::bad_input,
        fmt::format("The name of a {} must have 1 to {} bytes, and no control characters.", kind, limits::name_bytes));
  }
}

}  // namespace taskbag::server
