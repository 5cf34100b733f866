#pragma once

#include <poll.h>

#include <cstddef>
#include <string>
#include <string_view>

#include "os/file.h"

namespace taskbag::bench {

// A buffered socket that never blocks, so that one thread can keep two of them full.
class Connection {
 public:
  // `address` is a port on loopback, or else the path of a Unix socket.
  explicit Connection(const std::string& address);

  template <class... Parts>
  void write(const Parts&... parts) {
    (out_.append(parts), ...);
  }
  void flush();
  pollfd interest() const;

  // Ends the life of the views that unread() gave.
  void receive();
  std::string_view unread() const { return std::string_view(in_).substr(in_start_, in_end_ - in_start_); }
  void consume(std::size_t bytes) { in_start_ += bytes; }

 private:
  os::Fd socket_;
  std::string out_;
  std::size_t out_start_ = 0;
  std::string in_;
  std::size_t in_start_ = 0;
  std::size_t in_end_ = 0;
};

}  // namespace taskbag::bench
