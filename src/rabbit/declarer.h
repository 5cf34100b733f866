#pragma once

#include <functional>
#include <string>
#include <vector>

#include "rabbit/channel.h"

namespace taskbag::rabbit {

// A durable queue.
struct QueueShape {
  std::string name;
  Table arguments;
  bool is_optional = false;  // A queue that is there will do in any shape, and with no right to configure it.
};

// Throws `bad_input` unless RabbitMQ can have a queue of that name.
void check_queue_name(std::string_view name, std::size_t most_bytes = short_text_bytes);

// Declares queues on a channel of its own, since each refusal closes the channel.
class Declarer {
 public:
  using OnFound = std::function<void(const amqp_queue_declare_ok_t&)>;

  explicit Declarer(Connection& connection) : channel_(connection, {}) {}

  // Each calls one of its two functions, later.
  void look_up(const std::string& queue, OnFound on_found, Channel::OnClosed on_failure) {
    ask({.queue = bytes_of(queue), .passive = 1}, std::move(on_found), std::move(on_failure));
  }
  // One after the other, and `on_found` hears of the last.
  void declare(std::vector<QueueShape> shapes, OnFound on_found, const Channel::OnClosed& on_failure);
  void remove(const std::string& queue, Channel::OnReply on_removed, Channel::OnClosed on_failure) {
    channel_.ask(AMQP_QUEUE_DELETE_METHOD, amqp_queue_delete_t{.queue = bytes_of(queue)}, std::move(on_removed),
                 std::move(on_failure), true);
  }

 private:
  void ask(const amqp_queue_declare_t& question, OnFound on_found, Channel::OnClosed on_failure);

  Channel channel_;
};

}  // namespace taskbag::rabbit
