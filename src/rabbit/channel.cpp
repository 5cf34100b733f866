#include "rabbit/channel.h"

#include <fmt/core.h>

#include <algorithm>

namespace taskbag::rabbit {

namespace {

Closure closure_from(const amqp_channel_close_t& close, const Url& url) {
  std::string_view words = text_of(close.reply_text);
  // RabbitMQ's own words do not name the setting.
  if (words.find("acknowledgement") != std::string_view::npos && words.find("timed out") != std::string_view::npos) {
    return {{ErrorCode::expired, url.name() + " took back what was held for longer than its consumer_timeout. Raise "
                                              "that setting, or make the work shorter."},
            close.reply_code};
  }
  if (words.ends_with('.')) words.remove_suffix(1);
  const ErrorCode code = close.reply_code == AMQP_ACCESS_REFUSED ? ErrorCode::denied
                         : close.reply_code == AMQP_NOT_FOUND    ? ErrorCode::unknown_name
                                                                 : ErrorCode::bad_input;
  return {{code, fmt::format("{} refused: {}.", url.name(), words)}, close.reply_code};
}

}  // namespace

Channel::Channel(Connection& connection, Handlers handlers)
    : connection_(connection),
      handlers_(std::move(handlers)),
      number_(static_cast<std::uint16_t>(connection.channels_.size() + 1)) {
  connection.channels_.push_back(this);
}

void Channel::consume(std::string_view queue, std::string_view consumer, std::uint32_t prefetch, const Table& arguments,
                      OnReply on_reply, OnClosed on_closed) {
  const auto count = static_cast<std::uint16_t>(std::clamp<std::uint32_t>(prefetch, 1, UINT16_MAX));
  ask(AMQP_BASIC_QOS_METHOD, amqp_basic_qos_t{.prefetch_count = count});
  TableView view(arguments);
  ask(AMQP_BASIC_CONSUME_METHOD,
      amqp_basic_consume_t{.queue = bytes_of(queue), .consumer_tag = bytes_of(consumer), .arguments = view.get()},
      std::move(on_reply), std::move(on_closed));
}

void Channel::get(std::string_view queue, OnReply on_reply, OnClosed on_closed) {
  ask(AMQP_BASIC_GET_METHOD, amqp_basic_get_t{.queue = bytes_of(queue)}, std::move(on_reply), std::move(on_closed));
}

void Channel::cancel(std::string_view consumer, OnReply on_reply, OnClosed on_closed) {
  ask(AMQP_BASIC_CANCEL_METHOD, amqp_basic_cancel_t{.consumer_tag = bytes_of(consumer)}, std::move(on_reply),
      std::move(on_closed));
}

void Channel::publish(const Publication& message) {
  if (is_open()) append_publication(connection_.out(), number_, message, connection_.frame_bytes());
}

void Channel::requeue(const Delivery& delivery) {
  if (holds(delivery) && held_.erase(delivery.tag) > 0) {
    send(AMQP_BASIC_REJECT_METHOD, amqp_basic_reject_t{.delivery_tag = delivery.tag, .requeue = 1});
  }
}

void Channel::ack(const Delivery& delivery) {
  if (holds(delivery) && held_.erase(delivery.tag) > 0) acks_.push_back(delivery.tag);
}

void Channel::send_acks() {
  if (!is_open()) return;
  const std::uint64_t oldest_held = held_.empty() ? UINT64_MAX : *held_.begin();
  std::uint64_t last_before = 0;
  for (const std::uint64_t tag : acks_) {
    if (tag < oldest_held) last_before = std::max(last_before, tag);
  }
  if (last_before > 0) send(AMQP_BASIC_ACK_METHOD, amqp_basic_ack_t{.delivery_tag = last_before, .multiple = 1});
  for (const std::uint64_t tag : acks_) {
    if (tag > oldest_held) send(AMQP_BASIC_ACK_METHOD, amqp_basic_ack_t{.delivery_tag = tag});
  }
  acks_.clear();
}

void Channel::open() {
  stage_ = Stage::opening;
  send(AMQP_CHANNEL_OPEN_METHOD, amqp_channel_open_t{});
}

void Channel::lose(const Closure& closure) {
  const bool was_open = std::exchange(stage_, Stage::closed) == Stage::open;
  ++life_;
  if (was_open) closure_ = closure;
  held_.clear();
  acks_.clear();
  std::vector<OnClosed> ended;
  for (Question& question : std::exchange(questions_, {})) {
    if (!std::exchange(is_asking_, false) && question.is_independent && closure.reply_code != 0) {
      questions_.push_back(std::move(question));
    } else if (question.on_closed) {
      ended.push_back(std::move(question.on_closed));
    }
  }
  for (const OnClosed& on_closed : ended) on_closed(closure);
  if (was_open && handlers_.on_closed) handlers_.on_closed(closure);
}

void Channel::handle(const Frame& frame, Decoder& decoder) {
  if (frame.type == AMQP_FRAME_METHOD) return handle(decoder.method(frame.payload));
  if (frame.type == AMQP_FRAME_HEADER) {
    arriving_bytes_ = decoder.content_header(frame.payload, arriving_.properties);
    arriving_.body.reserve(std::min<std::uint64_t>(arriving_bytes_, 16 * MiB));
  } else {
    arriving_.body += frame.payload;
  }
  if (arriving_.body.size() < arriving_bytes_) return;
  const auto& handler = arriving_.tag == 0 ? handlers_.on_return : handlers_.on_delivery;
  const bool was_asked_for = arriving_.tag != 0 && arriving_.consumer.empty();
  if (handler) handler(std::move(arriving_));
  if (was_asked_for) answer_question({AMQP_BASIC_GET_OK_METHOD});
}

void Channel::handle(const Method& method) {
  switch (method.id) {
    case AMQP_BASIC_DELIVER_METHOD: {
      const auto& fields = method.fields<amqp_basic_deliver_t>();
      arriving_ = {std::string(text_of(fields.consumer_tag)), std::string(text_of(fields.routing_key)),
                   fields.delivery_tag, life_, fields.redelivered != 0};
      held_.insert(held_.end(), fields.delivery_tag);
      return;
    }
    case AMQP_BASIC_GET_OK_METHOD: {
      const auto& fields = method.fields<amqp_basic_get_ok_t>();
      arriving_ = {"", std::string(text_of(fields.routing_key)), fields.delivery_tag, life_, fields.redelivered != 0};
      held_.insert(held_.end(), fields.delivery_tag);
      return;
    }
    case AMQP_BASIC_GET_EMPTY_METHOD:
      return answer_question(method);
    case AMQP_BASIC_RETURN_METHOD:
      arriving_ = {.routing_key = std::string(text_of(method.fields<amqp_basic_return_t>().routing_key))};
      return;
    case AMQP_BASIC_ACK_METHOD: {
      const auto& fields = method.fields<amqp_basic_ack_t>();
      if (handlers_.on_confirm) handlers_.on_confirm(fields.delivery_tag, fields.multiple != 0, true);
      return;
    }
    case AMQP_BASIC_NACK_METHOD: {
      const auto& fields = method.fields<amqp_basic_nack_t>();
      if (handlers_.on_confirm) handlers_.on_confirm(fields.delivery_tag, fields.multiple != 0, false);
      return;
    }
    case AMQP_BASIC_CANCEL_METHOD:
      if (handlers_.on_cancel) handlers_.on_cancel(text_of(method.fields<amqp_basic_cancel_t>().consumer_tag));
      return;
    case AMQP_CHANNEL_OPEN_OK_METHOD:
      stage_ = Stage::open;
      if (handlers_.on_open) handlers_.on_open();
      return ask_next();
    case AMQP_CHANNEL_CLOSE_METHOD:
      send(AMQP_CHANNEL_CLOSE_OK_METHOD, amqp_channel_close_ok_t{});
      lose(closure_from(method.fields<amqp_channel_close_t>(), connection_.url()));
      return open();
  }
  // AMQP numbers a reply one above its question.
  if (is_asking_ && method.id == questions_.front().method + 1) answer_question(method);
}

void Channel::answer_question(const Method& reply) {
  if (!is_asking_) return;
  const OnReply on_reply = std::move(questions_.front().on_reply);
  questions_.pop_front();
  is_asking_ = false;
  if (on_reply) on_reply(reply);
  ask_next();
}

void Channel::enqueue(Question question) {
  questions_.push_back(std::move(question));
  ask_next();
}

void Channel::ask_next() {
  if (is_open() && !questions_.empty() && !std::exchange(is_asking_, true))
    connection_.out() += questions_.front().frame;
}

}  // namespace taskbag::rabbit
