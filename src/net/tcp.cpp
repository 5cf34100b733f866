#include "net/tcp.h"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <memory>

#include "taskbag/error.h"

namespace taskbag::net {

namespace {

using Addresses = std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)>;

Addresses look_up(const Endpoint& endpoint, ErrorCode failure) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(endpoint.host.c_str(), std::to_string(endpoint.port).c_str(), &hints, &found)) {
    throw Error(failure, fmt::format("Cannot find the host {}: {}.", endpoint.host, ::gai_strerror(error)));
  }
  return {found, &::freeaddrinfo};
}

// A listener hands its options down to the sockets that it accepts.
os::Fd open_socket(const addrinfo& address) {
  os::Fd socket(::socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const int seconds_between_probes = 5;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  for (const int option : {TCP_KEEPIDLE, TCP_KEEPINTVL}) {
    ::setsockopt(socket.get(), IPPROTO_TCP, option, &seconds_between_probes, sizeof seconds_between_probes);
  }
  set_silence_limit(socket, std::chrono::seconds(3 * seconds_between_probes));
  return socket;
}

}  // namespace

Endpoint Endpoint::parse(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const std::string_view port = colon == std::string_view::npos ? "" : text.substr(colon + 1);
  const bool is_bracketed = host.starts_with('[') && host.ends_with(']');
  if (is_bracketed) host = host.substr(1, host.size() - 2);
  Endpoint endpoint{std::string(host)};
  const auto [end, error] = std::from_chars(port.begin(), port.end(), endpoint.port);
  if (host.empty() || host.find_first_of(is_bracketed ? " /," : " /,:") != std::string_view::npos ||
      error != std::errc() || end != port.end()) {
    throw Error(ErrorCode::bad_input, fmt::format(R"("{}" is not an address such as node1.example:7700.)", text));
  }
  return endpoint;
}

std::string Endpoint::text() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port) : fmt::format("[{}]:{}", host, port);
}

void set_silence_limit(const os::Fd& socket, Duration time) {
  const auto milliseconds = static_cast<int>(std::min<std::int64_t>(time / std::chrono::milliseconds(1), INT32_MAX));
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds, sizeof milliseconds);
}

std::string numeric_address(const std::string& host) {
  const Addresses address = look_up({host}, ErrorCode::bad_input);
  std::array<char, NI_MAXHOST> number{};
  ::getnameinfo(address->ai_addr, address->ai_addrlen, number.data(), number.size(), nullptr, 0, NI_NUMERICHOST);
  return number.data();
}

os::Fd listen_on(Endpoint& endpoint) {
  const Addresses address = look_up(endpoint, ErrorCode::bad_input);
  os::Fd socket = open_socket(*address);
  if (!socket || ::bind(socket.get(), address->ai_addr, address->ai_addrlen) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    throw Error(ErrorCode::conflict, fmt::format("Cannot listen on {}: {}.", endpoint.text(), std::strerror(errno)));
  }
  sockaddr_in6 bound{};  // The port is in the same place for IPv4.
  socklen_t size = sizeof bound;
  if (::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&bound), &size) == 0)
    endpoint.port = ntohs(bound.sin6_port);
  return socket;
}

os::Fd start_connecting(const Endpoint& endpoint, unsigned attempt) {
  const Addresses all = look_up(endpoint, ErrorCode::unreachable);
  unsigned count = 0;
  for (const addrinfo* address = all.get(); address != nullptr; address = address->ai_next) ++count;
  const addrinfo* address = all.get();
  for (attempt %= count; attempt > 0; --attempt) address = address->ai_next;
  os::Fd socket = open_socket(*address);
  if (!socket || (::connect(socket.get(), address->ai_addr, address->ai_addrlen) != 0 && errno != EINPROGRESS)) {
    throw Error(ErrorCode::unreachable,
                fmt::format("Cannot connect to {}: {}.", endpoint.text(), std::strerror(errno)));
  }
  return socket;
}

}  // namespace taskbag::net
