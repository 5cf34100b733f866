#include "client/location.h"

#include <cstdlib>

#include "net/access.h"

namespace taskbag {

namespace {

constexpr std::string_view remote_mark = "access=";

}  // namespace

std::filesystem::path default_directory() {
  const char* named = std::getenv("TASKBAG_DIR");
  return named != nullptr && *named != '\0' ? named : ".taskbag";
}

Address client::locate(Address address) {
  if (const char* named = std::getenv("TASKBAG_BROKER");
      named != nullptr && address.directory.empty() && address.access.empty() && address.broker.empty()) {
    address.broker = named;
  }
  if (address.directory.empty()) {
    address.directory = default_directory();
    if (const char* named = std::getenv("TASKBAG_ACCESS"); named != nullptr && address.access.empty()) {
      address.access = named;
    }
  }
  std::error_code ignored;
  if (address.access.empty() && std::filesystem::exists(address.directory / "cluster.json", ignored)) {
    address.access = net::access_path(address.directory);
  }
  return address;
}

std::string client::location_text(const Address& address) {
  const Address found = locate(address);
  std::error_code ignored;
  if (found.access.empty()) return std::filesystem::absolute(found.directory, ignored);
  return std::string(remote_mark) + std::filesystem::absolute(found.access, ignored).native();
}

Address client::with_patience(Address address, Duration patience) {
  address.patience = patience;
  return address;
}

Address client::with_steady_patience(Address address, Duration patience) {
  address.first_patience = address.patience = patience;
  address.time_limit.reset();
  return address;
}

Address client::parse_location(std::string_view text) {
  return text.starts_with(remote_mark) ? Address{.access = text.substr(remote_mark.size())}
                                       : Address{.directory = text};
}

}  // namespace taskbag
