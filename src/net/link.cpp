#include "net/link.h"

#include <fmt/core.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "net/tls.h"

namespace taskbag::net {

namespace {

// The read buffer starts small and doubles whenever a read fills it, so idle peers cost little.
constexpr std::size_t smallest_buffer = 2 * KiB;
constexpr std::size_t ample_buffer = 512 * KiB;

// All that is read into it is decrypted at once, so one serves all the links of a thread.
std::span<char> cipher_buffer() {
  thread_local const auto buffer = std::make_unique_for_overwrite<std::array<char, ample_buffer>>();
  return *buffer;
}

}  // namespace

Link::Link(Loop& loop, os::Fd socket, Handlers handlers)
    : Link(loop, std::move(socket), std::move(handlers), nullptr) {}

Link::Link(Loop& loop, os::Fd socket, Handlers handlers, std::unique_ptr<Tls> tls)
    : socket_(std::move(socket)),
      tls_(std::move(tls)),
      handlers_(std::make_shared<const Handlers>(std::move(handlers))),
      in_(smallest_buffer, '\0'),
      watch_(
          loop, socket_.get(), [this] { read(); }, [this] { write(); }),
      resumed_(loop, [this] { deliver(); }),
      idle_(loop, [this] { shrink(); }) {}

Link::~Link() { *alive_ = false; }

void Link::send(const Message& message) {
  std::string frame;
  append_frame(frame, message);
  send_frames(frame);
}

void Link::send_frames(std::string_view frames) {
  const bool was_drained = unsent() == 0;
  if (tls_) {
    tls_->encrypt(frames, out_);
    if (was_drained) flush();
  } else {
    if (was_drained) frames.remove_prefix(write_some(frames));
    out_.append(frames);
    if (!frames.empty()) watch_.writing(true);
  }
  shrink_when_idle();
}

void Link::pause() {
  paused_ = true;
  watch_.reading(false);
}

void Link::resume() {
  if (!std::exchange(paused_, false) || closed_) return;
  watch_.reading(true);
  if (in_start_ != in_end_) resumed_.after({});
}

void Link::read() {
  if (in_start_ > 0) {
    std::memmove(in_.data(), in_.data() + in_start_, in_end_ - in_start_);
    in_end_ -= std::exchange(in_start_, 0);
  }
  // A stranger gets no more read at once than a handshake needs.
  const std::span<char> buffer = !tls_                  ? room()
                                 : tls_->proven_scope() ? cipher_buffer()
                                                        : cipher_buffer().first(limits::hello_bytes);
  const ssize_t got = ::recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (got < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (got < 0 && error_ == 0) error_ = errno;
  const std::size_t size = got > 0 ? static_cast<std::size_t>(got) : 0;
  bytes_received_ += size;
  if (tls_) {
    decrypt({buffer.data(), size});
  } else {
    in_end_ += size;
    if (in_end_ == in_.size() && in_.size() < ample_buffer) in_.resize(2 * in_.size());
  }
  shrink_when_idle();
  const auto alive = alive_;
  deliver();
  if (!*alive || paused_) return;
  const std::string fault(tls_ ? tls_->fault() : "");
  if (size == 0 || !fault.empty()) close(fault);
}

std::span<char> Link::room() {
  if (in_end_ == in_.size()) in_.resize(2 * in_.size());
  return std::span(in_).subspan(in_end_);
}

void Link::decrypt(std::string_view received) {
  const bool was_drained = unsent() == 0;
  while (const std::size_t size = tls_->decrypt(received, room(), out_)) in_end_ += size;
  if (was_drained) flush();
}

void Link::flush() {
  if (unsent() > 0) out_start_ += write_some(std::string_view(out_).substr(out_start_));
  if (out_start_ > out_.size() / 2) out_.erase(0, std::exchange(out_start_, 0));
  watch_.writing(unsent() > 0);
}

void Link::shrink_when_idle() {
  if (in_.size() + out_.capacity() > 4 * smallest_buffer && !idle_.pending()) idle_.after(std::chrono::seconds(1));
}

void Link::shrink() {
  const std::uint64_t traffic = bytes_sent_ + bytes_received_;
  if (traffic - std::exchange(traffic_at_last_look_, traffic) > smallest_buffer) return shrink_when_idle();
  if (unsent() == 0) out_.shrink_to_fit();
  if (in_start_ != in_end_) return;
  std::string(smallest_buffer, '\0').swap(in_);
  in_start_ = in_end_ = 0;
}

void Link::deliver() {
  const auto alive = alive_;
  while (!paused_ && !closed_ && in_end_ - in_start_ >= frame_header_bytes) {
    const std::string_view waiting(in_.data() + in_start_, in_end_ - in_start_);
    const std::size_t length = frame_length(waiting);
    if (length > largest_frame_) {
      close(fmt::format("A frame of {} bytes is larger than the limit of {}.", length, largest_frame_));
      return;
    }
    if (waiting.size() < frame_header_bytes + length) return;
    in_start_ += frame_header_bytes + length;
    const auto handlers = handlers_;
    handlers->on_frame(waiting.substr(frame_header_bytes, length));
    if (!*alive) return;
  }
}

void Link::write() {
  flush();
  if (unsent() > 0) return;
  if (out_.capacity() > 4 * ample_buffer) out_.shrink_to_fit();
  shrink_when_idle();
  if (const auto handlers = handlers_; handlers->on_drained) handlers->on_drained();
}

std::size_t Link::write_some(std::string_view bytes) {
  const ssize_t written = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (written >= 0) {
    bytes_sent_ += static_cast<std::size_t>(written);
    return static_cast<std::size_t>(written);
  }
  if (errno == EAGAIN || errno == EINTR) return 0;
  // The reading side reports a broken socket, after the frames that the peer sent first.
  if (error_ == 0) error_ = errno;
  return bytes.size();
}

void Link::close(const std::string& fault) {
  if (std::exchange(closed_, true)) return;
  watch_.reading(false);
  const auto handlers = handlers_;
  handlers->on_close(fault);
}

}  // namespace taskbag::net
