// RabbitMQ as a queue and as a carrier of calls.
// librabbitmq only encodes and decodes: its own sockets would block, and take a system call for each message.

#include <amqp.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <optional>
#include <stdexcept>

#include "echo.h"
#include "peer.h"

namespace taskbag::bench {

namespace {

using namespace std::string_view_literals;

constexpr std::uint32_t largest_frame = 65'536;   // What librabbitmq takes unless it is tuned.
constexpr std::int64_t largest_prefetch = 2'000;  // A quorum queue's own limit.

amqp_bytes_t bytes_of(std::string_view text) { return {text.size(), const_cast<char*>(text.data())}; }
std::string_view text_of(amqp_bytes_t bytes) { return {static_cast<const char*>(bytes.bytes), bytes.len}; }

std::string big_endian(std::uint64_t number, std::size_t width) {
  std::string bytes(width, '\0');
  for (; width > 0; number >>= 8U) bytes[--width] = static_cast<char>(number);
  return bytes;
}

std::size_t checked(int result) {
  if (result < 0) throw std::runtime_error(fmt::format("Cannot speak AMQP: {}.", amqp_error_string2(result)));
  return static_cast<std::size_t>(result);
}

std::string encoded(auto encode, auto kind, auto fields) {
  std::array<char, 1024> room{};
  return {room.data(), checked(encode(kind, &fields, {room.size(), room.data()}))};
}

std::string frame_head(std::uint8_t type, amqp_channel_t channel, std::size_t size) {
  return big_endian(type, 1) + big_endian(channel, 2) + big_endian(size, 4);
}

constexpr std::string_view frame_end = "\xce";

std::string method_frame(amqp_method_number_t method, auto fields) {
  const bool is_for_connection = method >> 16U == AMQP_CONNECTION_CLASS;
  const std::string body = big_endian(method, 4) + encoded(amqp_encode_method, method, fields);
  return frame_head(AMQP_FRAME_METHOD, is_for_connection ? 0 : 1, body.size()).append(body).append(frame_end);
}

// All of a message that comes before its payload, which must fit one frame.
std::string message_head(std::string_view queue, const Load& load, const amqp_basic_properties_t& properties) {
  const auto size = static_cast<std::size_t>(load.size);
  const std::size_t room = largest_frame - frame_head(AMQP_FRAME_BODY, 1, 0).size() - frame_end.size();
  if (size > room) throw std::invalid_argument(fmt::format("For RabbitMQ, SIZE must be at most {}.", room));
  const std::string header = big_endian(AMQP_BASIC_CLASS, 2) + big_endian(0, 2) + big_endian(size, 8) +
                             encoded(amqp_encode_properties, std::uint16_t{AMQP_BASIC_CLASS}, properties);
  return method_frame(AMQP_BASIC_PUBLISH_METHOD, amqp_basic_publish_t{.routing_key = bytes_of(queue)}) +
         frame_head(AMQP_FRAME_HEADER, 1, header.size()).append(header).append(frame_end) +
         frame_head(AMQP_FRAME_BODY, 1, size);
}

bool is_method(const amqp_frame_t& frame, amqp_method_number_t method) {
  return frame.frame_type == AMQP_FRAME_METHOD && frame.payload.method.id == method;
}

template <class Fields>
const Fields& fields_of(const amqp_frame_t& frame) {
  return *static_cast<const Fields*>(frame.payload.method.decoded);
}

void throw_if_refusal(const amqp_frame_t& frame) {
  std::string_view reason;
  if (is_method(frame, AMQP_BASIC_NACK_METHOD)) {
    reason = "it did not store a message";
  } else if (is_method(frame, AMQP_CHANNEL_CLOSE_METHOD)) {
    reason = text_of(fields_of<amqp_channel_close_t>(frame).reply_text);
  } else if (is_method(frame, AMQP_CONNECTION_CLOSE_METHOD)) {
    reason = text_of(fields_of<amqp_connection_close_t>(frame).reply_text);
  } else {
    return;
  }
  throw std::runtime_error(fmt::format("RabbitMQ refused: {}", reason));
}

// The one channel of a connection.
class Channel {
 public:
  explicit Channel(Connection& connection) : connection_(connection) {
    connection_.write("AMQP\0\0\x09\x01"sv);
    await(AMQP_CONNECTION_START_METHOD);
    send(AMQP_CONNECTION_START_OK_METHOD,
         amqp_connection_start_ok_t{
             .mechanism = bytes_of("PLAIN"), .response = bytes_of("\0guest\0guest"sv), .locale = bytes_of("en_US")});
    await(AMQP_CONNECTION_TUNE_METHOD);
    send(AMQP_CONNECTION_TUNE_OK_METHOD, amqp_connection_tune_ok_t{.channel_max = 1, .frame_max = largest_frame});
    call(AMQP_CONNECTION_OPEN_METHOD, amqp_connection_open_t{.virtual_host = bytes_of("/")});
    call(AMQP_CHANNEL_OPEN_METHOD, amqp_channel_open_t{});
  }

  void send(amqp_method_number_t method, auto fields) { connection_.write(method_frame(method, fields)); }

  // AMQP numbers an answer one above its question.
  void call(amqp_method_number_t method, auto fields) {
    send(method, fields);
    await(method + 1);
  }

  // Valid until the next call.
  std::optional<amqp_frame_t> next_frame() {
    while (!connection_.unread().empty()) {
      amqp_maybe_release_buffers(decoder_.get());
      amqp_frame_t frame{};
      connection_.consume(checked(amqp_handle_input(decoder_.get(), bytes_of(connection_.unread()), &frame)));
      throw_if_refusal(frame);
      if (frame.frame_type != 0) return frame;
    }
    return {};
  }

 private:
  void await(amqp_method_number_t method) {
    connection_.flush();
    for (std::optional<amqp_frame_t> frame; !frame || !is_method(*frame, method);) {
      if (connection_.unread().empty()) connection_.receive();
      frame = next_frame();
    }
  }

  Connection& connection_;
  std::unique_ptr<amqp_connection_state_t_, decltype(&amqp_destroy_connection)> decoder_{amqp_new_connection(),
                                                                                         &amqp_destroy_connection};
};

// A quorum queue, with asynchronous confirms, a prefetch, and one acknowledgement for all that a read brought.
class RabbitMq : public Peer {
 public:
  RabbitMq(const std::string& port, std::string queue, const Load& load) : Peer(port, load), queue_(std::move(queue)) {
    amqp_table_entry_t type{bytes_of("x-queue-type"), {AMQP_FIELD_KIND_UTF8, {.bytes = bytes_of("quorum")}}};
    publishing_.call(AMQP_QUEUE_DECLARE_METHOD,
                     amqp_queue_declare_t{.queue = bytes_of(queue_), .durable = 1, .arguments = {1, &type}});
    publishing_.call(AMQP_CONFIRM_SELECT_METHOD, amqp_confirm_select_t{});
    if (load.backlog > 0) throw std::invalid_argument("RabbitMQ pushes what it has, so it cannot keep a backlog.");
    const auto prefetch = static_cast<std::uint16_t>(std::min(load.window, largest_prefetch));
    consuming_.call(AMQP_BASIC_QOS_METHOD, amqp_basic_qos_t{.prefetch_count = prefetch});
  }

 private:
  void write_submits(std::int64_t first, std::int64_t count) override {
    for (std::int64_t task = first; task < first + count; ++task) producer_.write(head_, payload_of(task), frame_end);
  }

  void write_requests() override {
    if (progress_.requested == load_.tasks) return;
    consuming_.send(AMQP_BASIC_CONSUME_METHOD, amqp_basic_consume_t{.queue = bytes_of(queue_)});
    progress_.requested = load_.tasks;
  }

  // One queue confirms in order.
  void read_producer() override {
    while (const auto frame = publishing_.next_frame()) {
      if (!is_method(*frame, AMQP_BASIC_ACK_METHOD)) continue;
      const auto confirmed = static_cast<std::int64_t>(fields_of<amqp_basic_ack_t>(*frame).delivery_tag);
      progress_.accepted = std::max(progress_.accepted, confirmed);
    }
  }

  // An acknowledgement gets no reply, so it counts once sent, except that a round trip follows the last.
  void read_worker() override {
    const std::int64_t before = progress_.delivered;
    while (const auto frame = consuming_.next_frame()) {
      if (frame->frame_type == AMQP_FRAME_BODY) count_delivery(text_of(frame->payload.body_fragment));
    }
    if (progress_.delivered == before) return;
    consuming_.send(AMQP_BASIC_ACK_METHOD,
                    amqp_basic_ack_t{.delivery_tag = static_cast<std::uint64_t>(progress_.delivered), .multiple = 1});
    if (progress_.delivered == load_.tasks) {
      consuming_.call(AMQP_QUEUE_DECLARE_METHOD, amqp_queue_declare_t{.queue = bytes_of(queue_), .passive = 1});
    }
    progress_.finished = progress_.delivered;
  }

  const std::string queue_;
  const std::string head_ =
      message_head(queue_, load_, {._flags = AMQP_BASIC_DELIVERY_MODE_FLAG, .delivery_mode = AMQP_DELIVERY_PERSISTENT});
  Channel publishing_{producer_};
  Channel consuming_{worker_};
};

// Direct reply-to, with transient messages on a classic queue, and neither confirms nor acknowledgements.
class RabbitMqEcho : public Echo {
 public:
  RabbitMqEcho(const std::string& port, const Load& load) : Echo(port, load) {
    serving_.call(AMQP_QUEUE_DECLARE_METHOD,
                  amqp_queue_declare_t{.queue = bytes_of(queue_), .durable = 1, .auto_delete = 1});
    serving_.call(AMQP_BASIC_CONSUME_METHOD, amqp_basic_consume_t{.queue = bytes_of(queue_), .no_ack = 1});
    calling_.call(AMQP_BASIC_CONSUME_METHOD, amqp_basic_consume_t{.queue = bytes_of(direct_reply_to), .no_ack = 1});
  }

 private:
  void write_submits(std::int64_t first, std::int64_t count) override {
    for (std::int64_t call = first; call < first + count; ++call) producer_.write(head_, argument_of(call), frame_end);
  }

  // There is one caller, so every reply takes the route of the first.
  void read_worker() override {
    while (const auto frame = serving_.next_frame()) {
      if (frame->frame_type == AMQP_FRAME_BODY) {
        worker_.write(reply_head_, text_of(frame->payload.body_fragment), frame_end);
      } else if (frame->frame_type == AMQP_FRAME_HEADER && reply_head_.empty()) {
        const auto* properties = static_cast<const amqp_basic_properties_t*>(frame->payload.properties.decoded);
        reply_head_ = message_head(text_of(properties->reply_to), load_, {});
      }
    }
  }

  void read_producer() override {
    while (const auto frame = calling_.next_frame()) {
      if (frame->frame_type == AMQP_FRAME_BODY) count_reply(text_of(frame->payload.body_fragment));
    }
  }

  static constexpr std::string_view direct_reply_to = "amq.rabbitmq.reply-to";

  const std::string queue_ = fmt::format("q{}", ::getpid());  // The queue of the last run may not be gone yet.
  const std::string head_ =
      message_head(queue_, load_, {._flags = AMQP_BASIC_REPLY_TO_FLAG, .reply_to = bytes_of(direct_reply_to)});
  std::string reply_head_;
  Channel calling_{producer_};
  Channel serving_{worker_};
};

}  // namespace

std::unique_ptr<Peer> connect_to_rabbitmq(const std::string& address, const Load& load) {
  const std::size_t slash = address.find('/');
  if (slash == std::string::npos) throw std::invalid_argument("RabbitMQ's address is PORT/QUEUE.");
  return std::make_unique<RabbitMq>(address.substr(0, slash), address.substr(slash + 1), load);
}

std::unique_ptr<Echo> echo_through_rabbitmq(const std::string& port, const Load& load) {
  return std::make_unique<RabbitMqEcho>(port, load);
}

}  // namespace taskbag::bench
