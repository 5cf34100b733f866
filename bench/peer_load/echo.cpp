#include "echo.h"

#include <fmt/core.h>

#include <cstring>
#include <stdexcept>

namespace taskbag::bench {

Echo::Echo(const std::string& address, const Load& load) : Peer(address, load), argument_(payload_of(0)) {}

std::string_view Echo::argument_of(std::int64_t call) {
  std::memcpy(argument_.data(), &call, sizeof call);
  return argument_;
}

void Echo::count_reply(std::string_view reply) {
  if (reply != argument_of(progress_.finished)) {
    throw std::runtime_error(fmt::format("The reply to call {} was lost, repeated or damaged.", progress_.finished));
  }
  ++progress_.finished;
}

}  // namespace taskbag::bench
