#include "connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "taskbag/units.h"

namespace taskbag::bench {

namespace {

template <class Address>
os::Fd connect_to(int family, const Address& address) {
  os::Fd socket(::socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    os::throw_errno("Cannot reach the peer");
  }
  return socket;
}

os::Fd open_socket(const std::string& address) {
  if (address.find_first_not_of("0123456789") != std::string::npos) {
    sockaddr_un local{.sun_family = AF_UNIX};
    address.copy(local.sun_path, sizeof local.sun_path - 1);
    os::Fd socket = connect_to(AF_UNIX, local);
    const int room = 4 * MiB;  // Unlike TCP's, this buffer does not grow by itself.
    ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
    return socket;
  }
  const auto port = static_cast<std::uint16_t>(std::stoi(address));
  os::Fd socket = connect_to(AF_INET, sockaddr_in{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}});
  const int on = 1;
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return socket;
}

}  // namespace

Connection::Connection(const std::string& address) : socket_(open_socket(address)), in_(MiB, '\0') {}

void Connection::flush() {
  if (out_.empty()) return;
  const std::string_view unsent = std::string_view(out_).substr(out_start_);
  const ssize_t sent = ::send(socket_.get(), unsent.data(), unsent.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent < 0 && errno != EAGAIN) os::throw_errno("Cannot write to the peer");
  if (sent > 0) out_start_ += static_cast<std::size_t>(sent);
  if (out_start_ > out_.size() / 2) out_.erase(0, std::exchange(out_start_, 0));
}

pollfd Connection::interest() const {
  return {.fd = socket_.get(), .events = static_cast<short>(out_.empty() ? POLLIN : POLLIN | POLLOUT)};
}

void Connection::receive() {
  std::memmove(in_.data(), in_.data() + in_start_, in_end_ - in_start_);
  in_end_ -= std::exchange(in_start_, 0);
  if (in_end_ == in_.size()) in_.resize(2 * in_.size());
  const std::size_t got = os::read_some(socket_.get(), in_.data() + in_end_, in_.size() - in_end_, "from the peer");
  if (got == 0) throw std::runtime_error("The peer closed the connection.");
  in_end_ += got;
}

}  // namespace taskbag::bench
