#include "cli/readiness.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "os/file.h"

namespace taskbag::cli {

void announce_ready(Console& console, const std::string& where) {
  console.notice("ready " + where);
  const char* name = std::getenv("NOTIFY_SOCKET");
  if (name == nullptr || *name == '\0') return;
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t size = std::string_view(name).copy(address.sun_path, sizeof address.sun_path);
  if (*name == '@') address.sun_path[0] = '\0';  // An abstract name.
  const os::Fd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  constexpr std::string_view message = "READY=1";
  if (::sendto(socket.get(), message.data(), message.size(), MSG_NOSIGNAL, reinterpret_cast<const sockaddr*>(&address),
               static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + size)) < 0) {
    console.notice(fmt::format("Cannot tell $NOTIFY_SOCKET, {}, that it is ready: {}.", name, std::strerror(errno)));
  }
}

}  // namespace taskbag::cli
