#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "net/access.h"
#include "net/dial.h"
#include "net/link.h"
#include "taskbag/error.h"

namespace taskbag::client {

// Keeps a connection to one address: it dials, proves the key and says hello, and does so again whenever the
// connection breaks or goes silent. Its handlers are called only by the loop, and may destroy it.
class Line {
 public:
  struct Handlers {
    std::function<void(pb::Reply&)> on_reply;
    // The code is `denied` if the key or the hello was refused.
    std::function<void(const Error&)> on_down;
  };

  struct Pace {
    // Between heartbeats, or zero for none. If nothing at all arrives from one to the next, the line is down.
    Duration pulse{};
    Duration longest_pause = std::chrono::milliseconds(200);
    // How long a dial may take at first. A server that is reached but slow gets more each time.
    Duration dial_time = std::chrono::seconds(1);
  };

  Line(net::Loop& loop, std::string address, net::Access access, pb::Hello hello, Handlers handlers);

  // Whether the server has answered the hello.
  bool is_up() const { return is_up_; }
  net::Link& link() { return *link_; }
  void set_pace(const Pace& pace);
  // Closes the connection, with no call of on_down, and dials again after `pause`.
  void hang_up(Duration pause);
  // If it is pausing, it dials within this time.
  void dial_within(Duration time);

 private:
  void dial();
  void say_hello();
  void receive(std::string_view frame);
  void closed(const std::string& fault);
  void on_timer();
  void go_down(const Error& error);
  Error unreachable(std::string_view why) const;

  net::Loop& loop_;
  std::string address_;
  net::Access access_;
  pb::Request hello_;
  std::shared_ptr<const Handlers> handlers_;
  Pace pace_;
  std::optional<net::Dial> dial_;
  std::optional<net::Link> link_;
  bool is_up_ = false;
  Duration up_since_{};
  Duration pause_{};
  unsigned failed_dials_ = 0;  // Picks among a host's addresses.
  unsigned slow_dials_ = 0;
  std::optional<std::uint64_t> received_at_beat_;
  net::Timer timer_;  // The pause before a dial, the dial's deadline, or the next heartbeat.
};

Error error_in(const pb::Reply& reply);
// Throws the reply's failure, if it is one.
pb::Reply& check(pb::Reply& reply);

pb::Hello hello_from(std::uint64_t client, pb::Scope scope);

}  // namespace taskbag::client
