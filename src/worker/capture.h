#pragma once

#include <sys/types.h>

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "net/loop.h"
#include "os/file.h"
#include "worker/event_batch.h"
#include "worker/order.h"

namespace taskbag::worker {

// Moves what one task writes from its pipes into the batch of events.
class Capture {
 public:
  // The loop calls `on_closed` when the last writer of the last pipe has gone.
  Capture(net::Loop& loop, EventBatch& events, const Order& order, std::function<void()> on_closed);

  void open(os::Fd output, os::Fd errors);
  bool is_open() const { return pipes_[0].fd || pipes_[1].fd; }

  // Goes on reading after the batch was congested.
  void resume();
  // Takes what is in the pipes now, congested or not.
  void empty_pipes();
  void close();

  std::vector<ino_t> pipe_inodes() const;
  const std::string& stderr_tail() const { return tail_; }

 private:
  struct Pipe {
    bool is_stderr = false;
    os::Fd fd;
    std::optional<net::Watch> watch;
  };

  void on_readable(Pipe& pipe);
  std::size_t read(Pipe& pipe);
  static void close(Pipe& pipe);

  net::Loop& loop_;
  EventBatch& events_;
  const Order& order_;
  std::function<void()> on_closed_;
  std::array<Pipe, 2> pipes_{Pipe{.is_stderr = false}, Pipe{.is_stderr = true}};
  std::uint64_t position_ = 0;
  std::string tail_;
};

}  // namespace taskbag::worker
