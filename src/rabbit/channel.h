#pragma once

#include <deque>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "rabbit/connection.h"
#include "rabbit/frames.h"
#include "taskbag/error.h"

namespace taskbag::rabbit {

// A message that was delivered, or that came back because it could not be routed.
struct Delivery {
  std::string consumer;
  std::string routing_key;
  std::uint64_t tag = 0;
  std::uint64_t life = 0;  // Of the channel. A tag means nothing in a later one.
  bool is_redelivered = false;
  Properties properties;
  std::string body;
};

// A delivery that has yet to be acknowledged.
struct Held {
  Delivery delivery;
  std::string queue;
  Duration arrival{};  // An uptime.
};

// Why a channel closed.
struct Closure {
  Error error;
  std::uint16_t reply_code = 0;  // 0 if the whole connection went.
};

// A channel that opens with its connection, and again whenever the broker closes it. It is made before the loop runs,
// so a connection has a fixed number of them.
class Channel {
 public:
  // Only those that can come about are needed.
  struct Handlers {
    std::function<void()> on_open;
    std::function<void(const Closure&)> on_closed;  // The broker takes back all that was not acknowledged.
    std::function<void(Delivery&&)> on_delivery;
    std::function<void(Delivery&&)> on_return;
    std::function<void(std::string_view consumer)> on_cancel;  // By the broker: the queue is gone, or it timed out.
    std::function<void(std::uint64_t tag, bool with_earlier, bool is_stored)> on_confirm;
  };
  using OnReply = std::function<void(const Method&)>;
  using OnClosed = std::function<void(const Closure&)>;

  Channel(Connection& connection, Handlers handlers);
  Channel(const Channel&) = delete;

  bool is_open() const { return stage_ == Stage::open && connection_.is_open(); }
  std::uint16_t number() const { return number_; }
  bool holds(const Delivery& delivery) const { return is_open() && delivery.life == life_; }

  // Why it closed last.
  const std::optional<Closure>& closure() const { return closure_; }

  // Questions go one at a time, as AMQP demands, and wait for the channel to open. If the broker closes the channel,
  // the one that is under way ends with `on_closed`, and so do the others unless `is_independent`.
  void ask(amqp_method_number_t method, const auto& fields, OnReply on_reply = {}, OnClosed on_closed = {},
           bool is_independent = false) {
    Question question{{}, method, std::move(on_reply), std::move(on_closed), is_independent};
    append_method(question.frame, number_, method, &fields);
    enqueue(std::move(question));
  }
  // `prefetch` deliveries may be unacknowledged at once.
  void consume(std::string_view queue, std::string_view consumer, std::uint32_t prefetch, const Table& arguments,
               OnReply on_reply, OnClosed on_closed);
  // The next message, if there is one, goes to `on_delivery` from the consumer "" before `on_reply` is called.
  void get(std::string_view queue, OnReply on_reply, OnClosed on_closed);
  void cancel(std::string_view consumer, OnReply on_reply = {}, OnClosed on_closed = {});

  // These do nothing while it is closed.
  void publish(const Publication& message);
  void requeue(const Delivery& delivery);
  // Acknowledgements gather until send_acks(), where one can stand for many.
  void ack(const Delivery& delivery);
  // For what is delivered to a consumer that does not acknowledge.
  void forget(const Delivery& delivery) { held_.erase(delivery.tag); }
  std::size_t gathered_acks() const { return acks_.size(); }
  void send_acks();

 private:
  friend class Connection;
  enum class Stage { closed, opening, open };
  struct Question {
    std::string frame;
    amqp_method_number_t method;
    OnReply on_reply;
    OnClosed on_closed;
    bool is_independent;
  };

  void open();
  void lose(const Closure& closure);
  void handle(const Frame& frame, Decoder& decoder);
  void handle(const Method& method);
  void enqueue(Question question);
  void ask_next();
  void answer_question(const Method& reply);
  void send(amqp_method_number_t method, const auto& fields) {
    append_method(connection_.out(), number_, method, &fields);
  }

  Connection& connection_;
  const Handlers handlers_;
  std::uint16_t number_;
  Stage stage_ = Stage::closed;
  std::uint64_t life_ = 0;
  std::optional<Closure> closure_;
  std::deque<Question> questions_;
  bool is_asking_ = false;
  Delivery arriving_;
  std::uint64_t arriving_bytes_ = 0;
  std::set<std::uint64_t> held_;
  std::vector<std::uint64_t> acks_;
};

}  // namespace taskbag::rabbit
