#include "net/link.h"

#include <fmt/core.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace taskbag::net {

namespace {

// The read buffer starts small and doubles whenever a read fills it, so idle peers cost little.
constexpr std::size_t smallest_buffer = 2 * KiB;
constexpr std::size_t ample_buffer = 512 * KiB;

}  // namespace

Link::Link(Loop& loop, os::Fd socket, Handlers handlers)
    : socket_(std::move(socket)),
      handlers_(std::make_shared<const Handlers>(std::move(handlers))),
      in_(smallest_buffer, '\0'),
      watch_(
          loop, socket_.get(), [this] { read(); }, [this] { write(); }),
      resumed_(loop, [this] { deliver(); }) {}

Link::~Link() { *alive_ = false; }

void Link::send(const Message& message) {
  std::string frame;
  append_frame(frame, message);
  send_frames(frame);
}

void Link::send_frames(std::string_view frames) {
  if (unsent() == 0) frames.remove_prefix(write_some(frames));
  if (frames.empty()) return;
  out_.append(frames);
  watch_.writing(true);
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
  if (in_end_ == in_.size()) in_.resize(2 * in_.size());
  const ssize_t got = ::recv(socket_.get(), in_.data() + in_end_, in_.size() - in_end_, MSG_DONTWAIT);
  if (got < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (got > 0) {
    in_end_ += static_cast<std::size_t>(got);
    if (in_end_ == in_.size() && in_.size() < ample_buffer) in_.resize(2 * in_.size());
  }
  const auto alive = alive_;
  deliver();
  if (got <= 0 && *alive && !paused_) close({});
}

void Link::deliver() {
  const auto alive = alive_;
  const auto handlers = handlers_;
  while (!paused_ && !closed_ && in_end_ - in_start_ >= frame_header_bytes) {
    const std::string_view waiting(in_.data() + in_start_, in_end_ - in_start_);
    const std::size_t length = frame_length(waiting);
    if (length > largest_frame_) {
      close(fmt::format("A frame of {} bytes is larger than the limit of {}.", length, largest_frame_));
      return;
    }
    if (waiting.size() < frame_header_bytes + length) return;
    in_start_ += frame_header_bytes + length;
    handlers->on_frame(waiting.substr(frame_header_bytes, length));
    if (!*alive) return;
  }
}

void Link::write() {
  out_start_ += write_some(std::string_view(out_).substr(out_start_));
  if (out_start_ > out_.size() / 2) out_.erase(0, std::exchange(out_start_, 0));
  if (unsent() > 0) return;
  if (out_.capacity() > 4 * ample_buffer) out_.shrink_to_fit();
  watch_.writing(false);
  if (const auto handlers = handlers_; handlers->on_drained) handlers->on_drained();
}

std::size_t Link::write_some(std::string_view bytes) {
  const ssize_t written = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (written >= 0) return static_cast<std::size_t>(written);
  // The reading side reports a broken socket, after the frames that the peer sent first.
  return errno == EAGAIN || errno == EINTR ? 0 : bytes.size();
}

void Link::close(const std::string& fault) {
  if (std::exchange(closed_, true)) return;
  watch_.reading(false);
  const auto handlers = handlers_;
  handlers->on_close(fault);
}

}  // namespace taskbag::net
