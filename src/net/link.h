#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "net/frame.h"
#include "net/loop.h"
#include "os/file.h"
#include "taskbag/limits.h"

namespace taskbag::net {

class Tls;

// Frames over a stream socket, plain or in TLS, without ever blocking. Handlers are called only by the loop, and may
// destroy the link.
class Link {
 public:
  struct Handlers {
    std::function<void(std::string_view message)> on_frame;
    // Called once. `fault` is empty if the peer just went away, and else says what was wrong with its frames.
    std::function<void(const std::string& fault)> on_close;
    // Optional: what send() had to buffer has now left.
    std::function<void()> on_drained;
  };

  Link(Loop& loop, os::Fd socket, Handlers handlers);
  Link(Loop& loop, os::Fd socket, Handlers handlers, std::unique_ptr<Tls> tls);
  ~Link();

  // They get the next frame, even if it has arrived already.
  void set_handlers(Handlers handlers) { handlers_ = std::make_shared<const Handlers>(std::move(handlers)); }

  // Writes at once what the socket takes, and buffers the rest.
  void send(const Message& message);
  void send_frames(std::string_view frames);
  std::size_t unsent() const { return out_.size() - out_start_; }

  // A paused link reads nothing, which slows the peer down.
  void pause();
  void resume();
  bool paused() const { return paused_; }

  void limit_frames(std::size_t bytes) { largest_frame_ = bytes; }

  const os::Fd& socket() const { return socket_; }
  const Tls* tls() const { return tls_.get(); }
  std::uint64_t bytes_sent() const { return bytes_sent_; }
  std::uint64_t bytes_received() const { return bytes_received_; }
  // The errno that broke the socket, if one did.
  int error() const { return error_; }

 private:
  void read();
  std::span<char> room();
  void decrypt(std::string_view received);
  void flush();
  void shrink_when_idle();
  void shrink();
  void deliver();
  void write();
  std::size_t write_some(std::string_view bytes);
  void close(const std::string& fault);

  os::Fd socket_;
  std::unique_ptr<Tls> tls_;
  std::shared_ptr<const Handlers> handlers_;  // Shared, so that one which destroys the link can run to its end.
  std::shared_ptr<bool> alive_ = std::make_shared<bool>(true);
  std::string in_;  // All of it is room; the part from in_start_ to in_end_ is waiting to be delivered.
  std::size_t in_start_ = 0;
  std::size_t in_end_ = 0;
  std::string out_;
  std::size_t out_start_ = 0;
  std::size_t largest_frame_ = limits::frame_bytes;
  std::uint64_t bytes_sent_ = 0;
  std::uint64_t bytes_received_ = 0;
  std::uint64_t traffic_at_last_look_ = 0;
  int error_ = 0;
  bool paused_ = false;
  bool closed_ = false;
  Watch watch_;
  Timer resumed_;
  Timer idle_;
};

}  // namespace taskbag::net
