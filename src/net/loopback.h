#pragma once

#include <string>

#include "net/tcp.h"

namespace taskbag::net {

// Throws `bad_input` if the host has no address.
inline bool is_loopback(const std::string& host) {
  const std::string address = numeric_address(host);
  return address.starts_with("127.") || address == "::1";
}

}  // namespace taskbag::net
