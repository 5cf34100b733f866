#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "net/dial.h"
#include "net/loop.h"
#include "rabbit/frames.h"
#include "rabbit/stream.h"
#include "rabbit/url.h"
#include "taskbag/address.h"
#include "taskbag/error.h"

namespace taskbag::rabbit {

class Channel;

// Logs in to a broker, keeps up heartbeats, and connects again with a backoff whenever that fails. Like its channels,
// it is used by the loop's handlers, or with the loop's mutex held.
class Connection {
 public:
  // All are optional.
  struct Handlers {
    std::function<void()> on_change;  // Of obstacle().
    std::function<void()> on_read;    // The frames that came together have been handled.
    std::function<void()> on_drained;
  };

  // Throws `bad_input` for a malformed URL. The `role` shows in the broker's list of connections.
  Connection(net::Loop& loop, const Address& address, std::string role, Handlers handlers = {});

  const Url& url() const { return url_; }
  bool is_open() const { return stage_ == Stage::open; }
  // Why nothing can be published now: it is not open, or the broker has a resource alarm.
  const std::optional<Error>& obstacle() const { return obstacle_; }
  // The obstacle is a refused login or certificate, which waiting will not cure.
  bool is_refused() const { return obstacle_ && obstacle_->code() != ErrorCode::unreachable; }
  std::uint32_t frame_bytes() const { return frame_bytes_; }

  // Whole frames are appended here while it is open. They leave with flush(), or once a read has been handled.
  std::string& out() { return out_; }
  void flush();
  // The loop flushes next, so that what is appended meanwhile shares the write.
  void flush_soon() {
    if (!flush_.pending()) flush_.after({});
  }
  std::size_t unsent() const { return out_.size() + (stream_ ? stream_->unsent() : 0); }

  // These two wait, so they are for other threads than the loop's. `lock` holds the loop's mutex.
  // Throws the obstacle, unless it has opened within the address's first patience.
  void await_open(std::unique_lock<std::mutex>& lock);
  // Ends it for good, once the broker has handled all that was sent. It tells neither its channels nor its handlers.
  void close(std::unique_lock<std::mutex>& lock, Duration patience);

 private:
  friend class Channel;
  enum class Stage { down, logging_in, open, closing, closed };

  void dial();
  void greet();
  void read();
  void handle(const Method& method);
  void log_in();
  void tune(const amqp_connection_tune_t& offer);
  void beat();
  void fail(const Error& cause);
  void set_obstacle(std::optional<Error> obstacle);
  void send(amqp_method_number_t method, const auto& fields) { append_method(out_, 0, method, &fields); }

  net::Loop& loop_;
  const Url url_;
  const Duration first_patience_;
  const std::string role_;
  const Handlers handlers_;
  Stage stage_ = Stage::down;
  std::optional<Error> obstacle_;
  std::condition_variable changed_;
  std::vector<Channel*> channels_;  // Numbered from 1.
  std::optional<net::Dial> dial_;
  std::optional<Stream> stream_;
  Decoder decoder_;
  std::string in_;
  std::string out_;
  std::uint32_t frame_bytes_ = largest_frame;
  unsigned failures_ = 0;
  Duration half_heartbeat_{};
  unsigned silent_beats_ = 0;
  net::Timer redial_;
  net::Timer login_limit_;
  net::Timer beat_;
  net::Timer flush_;
};

}  // namespace taskbag::rabbit
