#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "net/frame.h"
#include "net/loop.h"
#include "os/file.h"
#include "taskbag/limits.h"

namespace taskbag::net {

// Frames over a stream socket, without ever blocking. Handlers are called only by the loop, and may destroy the link.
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
  ~Link();

  // Writes at once what the socket takes, and buffers the rest.
  void send(const Message& message);
  void send_frames(std::string_view frames);
  std::size_t unsent() const { return out_.size() - out_start_; }

  // A paused link reads nothing, which slows the peer down.
  void pause();
  void resume();
  bool paused() const { return paused_; }

  void limit_frames(std::size_t bytes) { largest_frame_ = bytes; }

 private:
  void read();
  void deliver();
  void write();
  std::size_t write_some(std::string_view bytes);
  void close(const std::string& fault);

  os::Fd socket_;
  std::shared_ptr<const Handlers> handlers_;  // Shared, so that one which destroys the link can run to its end.
  std::shared_ptr<bool> alive_ = std::make_shared<bool>(true);
  std::string in_;  // All of it is room; the part from in_start_ to in_end_ is waiting to be delivered.
  std::size_t in_start_ = 0;
  std::size_t in_end_ = 0;
  std::string out_;
  std::size_t out_start_ = 0;
  std::size_t largest_frame_ = limits::frame_bytes;
  bool paused_ = false;
  bool closed_ = false;
  Watch watch_;
  Timer resumed_;
};

}  // namespace taskbag::net
