#include "rabbit/declarer.h"

#include <fmt/core.h>

#include <algorithm>

#include "codec/utf8.h"

namespace taskbag::rabbit {

void check_queue_name(std::string_view name, std::size_t most_bytes) {
  // RabbitMQ would make up a name for an empty one, and drop line breaks from one that it declares.
  // One that is not UTF-8 would make it close the connection, with all else that is under way.
  if (!name.empty() && name.size() <= most_bytes && name.find_first_of("\r\n") == std::string_view::npos &&
      codec::is_utf8(name)) {
    return;
  }
  throw Error(ErrorCode::bad_input,
              fmt::format(R"("{}" cannot name a queue on RabbitMQ: use one line of 1 to {} bytes of UTF-8.)",
                          name.substr(0, short_text_bytes), most_bytes));
}

void Declarer::declare(std::vector<QueueShape> shapes, OnFound on_found, const Channel::OnClosed& on_failure) {
  const QueueShape shape = std::move(shapes.front());
  shapes.erase(shapes.begin());
  if (!shapes.empty()) {
    on_found = [this, shapes, on_found, on_failure](const auto&) { declare(shapes, on_found, on_failure); };
  }
  const auto on_refusal = [this, shape, on_found, on_failure](const Closure& refusal) {
    if (refusal.reply_code == 0 || !shape.is_optional) return on_failure(refusal);
    look_up(shape.name, on_found,
            [on_failure, refusal](const Closure& second) { on_failure(second.reply_code == 0 ? second : refusal); });
  };
  TableView arguments(shape.arguments);
  ask({.queue = bytes_of(shape.name), .durable = 1, .arguments = arguments.get()}, std::move(on_found), on_refusal);
}

void Declarer::ask(const amqp_queue_declare_t& question, OnFound on_found, Channel::OnClosed on_failure) {
  const auto on_reply = [on_found = std::move(on_found)](const Method& reply) {
    on_found(reply.fields<amqp_queue_declare_ok_t>());
  };
  channel_.ask(AMQP_QUEUE_DECLARE_METHOD, question, on_reply, std::move(on_failure), true);
}

}  // namespace taskbag::rabbit
