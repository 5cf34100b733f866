#include "rabbit/stream.h"

#include <sys/socket.h>

#include <cerrno>
#include <system_error>

#include "net/tcp.h"
#include "taskbag/error.h"

namespace taskbag::rabbit {

namespace {

constexpr std::size_t room_bytes = 256 * KiB;
constexpr std::size_t ample_bytes = 4 * MiB;

}  // namespace

Stream::Stream(net::Loop& loop, os::Fd socket, const std::optional<TlsOptions>& tls, Handlers handlers)
    : socket_(std::move(socket)),
      room_(std::make_unique_for_overwrite<char[]>(room_bytes)),
      watch_(loop, socket_.get(), std::move(handlers.on_readable), [this, on_drained = std::move(handlers.on_drained)] {
        write();
        if (unsent() == 0) on_drained();
      }) {
  if (tls) tls_.emplace(*tls);
  net::set_silence_limit(socket_, {});  // A broker with a resource alarm reads nothing, yet is alive.
}

void Stream::receive(std::string& text) {
  const ssize_t got = ::recv(socket_.get(), room_.get(), room_bytes, MSG_DONTWAIT);
  if (got < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (got <= 0) {
    const int error = got < 0 ? errno : write_error_;
    throw Error(ErrorCode::unreachable, error != 0 ? std::generic_category().message(error) : "it hung up");
  }
  const std::string_view received(room_.get(), static_cast<std::size_t>(got));
  if (tls_) {
    tls_->decrypt(received, text, wire_);
    write();
  } else {
    text += received;
  }
}

void Stream::send(std::string& text) {
  const bool was_drained = unsent() == 0;
  if (tls_) {
    try {
      tls_->encrypt(text, wire_);
    } catch (const Error&) {
      write_error_ = EPROTO;
      ::shutdown(socket_.get(), SHUT_RDWR);
    }
  } else if (wire_.empty()) {
    wire_.swap(text);
  } else {
    wire_ += text;
  }
  text.clear();
  if (was_drained) write();
}

void Stream::write() {
  if (unsent() > 0) {
    const ssize_t written = ::send(socket_.get(), wire_.data() + sent_, unsent(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (written >= 0) {
      sent_ += static_cast<std::size_t>(written);
    } else if (errno != EAGAIN && errno != EINTR) {
      if (write_error_ == 0) write_error_ = errno;
      sent_ = wire_.size();
    }
  }
  if (sent_ > wire_.size() / 2) wire_.erase(0, std::exchange(sent_, 0));
  if (wire_.empty() && wire_.capacity() > ample_bytes) wire_.shrink_to_fit();
  watch_.writing(unsent() > 0);
}

}  // namespace taskbag::rabbit
