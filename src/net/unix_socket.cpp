#include "net/unix_socket.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>

#include "taskbag/error.h"
#include "taskbag/units.h"

namespace taskbag::net {

namespace {

constexpr std::string_view socket_name = "socket";

// Goes through a descriptor of the directory, because its path may be longer than an address.
sockaddr_un address_in(const os::Fd& directory) {
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format_to(std::begin(address.sun_path), "/proc/self/fd/{}/{}", directory.get(), socket_name);
  return address;
}

os::Fd new_socket() {
  os::Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket) os::throw_errno("Cannot make a socket");
  return socket;
}

Peer meet(os::Fd socket) {
  // Room for a whole batch saves a round of wake-ups. The kernel may grant less.
  constexpr int buffer_bytes = 2 * MiB;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof buffer_bytes);
  ucred peer{};
  socklen_t size = sizeof peer;
  const bool known = ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
  return {std::move(socket), static_cast<std::uint32_t>(peer.pid), known && (peer.uid == ::geteuid() || peer.uid == 0)};
}

}  // namespace

std::filesystem::path socket_path(const std::filesystem::path& directory) { return directory / socket_name; }

os::Fd listen_in(const std::filesystem::path& directory) {
  const os::Fd parent = os::open_file(directory, O_PATH | O_DIRECTORY);
  const sockaddr_un address = address_in(parent);
  os::Fd socket = new_socket();
  ::unlink(std::begin(address.sun_path));
  ::fchmod(socket.get(), 0600);  // The file that bind() makes takes this mode.
  if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    os::throw_errno("Cannot listen on " + socket_path(directory).string());
  }
  return socket;
}

Peer accept_from(const os::Fd& listener) {
  sockaddr from{};
  socklen_t size = sizeof from;
  os::Fd socket(::accept4(listener.get(), &from, &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (socket) return from.sa_family == AF_UNIX ? meet(std::move(socket)) : Peer{std::move(socket)};
  if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) os::throw_errno("Cannot accept a connection");
  return {};
}

os::Fd connect_to(const std::filesystem::path& directory) {
  os::Fd socket = new_socket();
  const os::Fd parent(::open(directory.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  const sockaddr_un address = address_in(parent);
  if (!parent || ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    if (errno != EACCES) return {};
  } else if (Peer server = meet(std::move(socket)); server.trusted) {
    return std::move(server.socket);
  }
  throw Error(ErrorCode::denied,
              fmt::format("The bag in {} belongs to another user. Name your own with --dir.", directory.string()));
}

}  // namespace taskbag::net
