#pragma once

#include <functional>
#include <future>
#include <memory>
#include <optional>

#include "net/loop.h"
#include "net/tcp.h"

namespace taskbag::net {

// start_connecting() without blocking: a name is looked up on a thread of its own, which nobody has to wait for.
class Dial {
 public:
  // The loop calls `on_done` once. It may destroy the dial.
  Dial(Loop& loop, const Endpoint& endpoint, unsigned attempt, std::function<void()> on_done);

  // For `on_done`. Throws `unreachable`.
  os::Fd socket() { return socket_.get(); }

 private:
  std::future<os::Fd> socket_;
  std::shared_ptr<const os::Fd> bell_;
  std::optional<Watch> watch_;
  Timer done_;
};

}  // namespace taskbag::net
