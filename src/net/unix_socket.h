#pragma once

#include <cstdint>
#include <filesystem>

#include "os/file.h"

// The socket in a bag's directory. Each end talks only to its own user, or to root.
namespace taskbag::net {

std::filesystem::path socket_path(const std::filesystem::path& directory);

// Replaces a socket that was left behind, so the caller must hold the bag's lock.
os::Fd listen_in(const std::filesystem::path& directory);

struct Peer {
  os::Fd socket;
  std::uint32_t pid = 0;
  bool trusted = false;
};

// The socket is empty if nobody is waiting. Throws if the process is out of descriptors.
// The listener may also be one of TCP, whose peers are never trusted.
Peer accept_from(const os::Fd& listener);

// Empty if nobody listens there. Throws `denied` if another user does.
os::Fd connect_to(const std::filesystem::path& directory);

}  // namespace taskbag::net
