#pragma once

#include <chrono>
#include <string>

#include "rabbit/channel.h"
#include "rabbit/declarer.h"
#include "taskbag/rpc/transport.h"

// Calls and answers as AMQP messages. docs/rabbitmq.md describes the same for programs in other languages.
namespace taskbag::rabbit {

inline constexpr std::string_view direct_reply_queue = "amq.rabbitmq.reply-to";
// A queue of calls is deleted once it has had no server, and has not been declared, for this long.
inline constexpr Duration call_queue_lifetime = std::chrono::hours(1);

QueueShape call_queue(const std::string& name);

Properties properties_of(const rpc::Request& request);
// Its views point into the call. Its timeout is the time that is left.
rpc::Request request_in(const Held& call, Duration now);

Properties properties_of(const rpc::Answer& answer, const Delivery& call);
rpc::Answer answer_in(Delivery&& delivery);

}  // namespace taskbag::rabbit
