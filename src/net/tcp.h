#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "os/file.h"
#include "taskbag/units.h"

namespace taskbag::net {

struct Endpoint {
  std::string host;
  std::uint16_t port = 0;

  // "HOST:PORT" or "[IPV6]:PORT". Throws `bad_input`.
  static Endpoint parse(std::string_view text);
  std::string text() const;
  bool operator==(const Endpoint&) const = default;
};

// The kernel ends the connection once the other host has acknowledged nothing, not even its probes, for this long.
// It is 15 s at first.
void set_silence_limit(const os::Fd& socket, Duration time);

// The host's first address, in digits. Throws `bad_input` if it has none.
std::string numeric_address(const std::string& host);

// Port 0 takes a free one, and `endpoint` then names it. Throws if it cannot listen there.
os::Fd listen_on(Endpoint& endpoint);

// Begins to connect, without waiting: the socket becomes writable once that has worked or failed. Of a host's several
// addresses, `attempt` picks each in turn. Throws `unreachable`. Looking up the name may block.
os::Fd start_connecting(const Endpoint& endpoint, unsigned attempt = 0);

}  // namespace taskbag::net
