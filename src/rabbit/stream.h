#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "net/loop.h"
#include "os/file.h"
#include "rabbit/tls.h"

namespace taskbag::rabbit {

// Bytes to and from a broker, plain or in TLS, without ever blocking. Errors are clauses about the broker.
class Stream {
 public:
  struct Handlers {
    std::function<void()> on_readable;
    std::function<void()> on_drained;  // What send() had to buffer has left.
  };

  Stream(net::Loop& loop, os::Fd socket, const std::optional<TlsOptions>& tls, Handlers handlers);

  // Appends what has arrived. Throws once the stream is broken.
  void receive(std::string& text);
  // Empties `text`. It does not throw: the reading side reports a failure, after what the broker sent first.
  void send(std::string& text);
  std::size_t unsent() const { return wire_.size() - sent_; }

 private:
  void write();

  os::Fd socket_;
  std::optional<Tls> tls_;
  std::unique_ptr<char[]> room_;
  std::string wire_;
  std::size_t sent_ = 0;
  int write_error_ = 0;
  net::Watch watch_;
};

}  // namespace taskbag::rabbit
