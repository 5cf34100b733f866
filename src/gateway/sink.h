#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "gateway/bag_link.h"
#include "taskbag/client.h"

namespace taskbag::gateway {

// Where the tasks that come over HTTP are put: in the bag, or on RabbitMQ.
class Sink {
 public:
  // The response to a put whose tasks are durable. Their ids count up from `first`.
  using Created = http::Response (*)(QueueTaskId first, std::size_t count);

  virtual ~Sink() = default;
  // Answers the call, once the tasks are durable or have been refused. It honours an Idempotency-Key, or refuses it.
  // The payloads are well-formed columns, within the limits of one put.
  virtual void put(const Call& call, const std::string& queue, const pb::Strings& payloads, const PutOptions& options,
                   Created created) = 0;
  virtual bool is_up() const = 0;
};

// Puts that arrive in one turn of the loop go to the bag as one request for each queue.
std::unique_ptr<Sink> bag_sink(net::Loop& loop, BagLink& bag);
std::unique_ptr<Sink> rabbit_sink(net::Loop& loop, const Address& address,
                                  std::function<void(const std::string&)> on_notice);

// 201 with {"id": "..."}, for one task.
http::Response task_created(QueueTaskId id, std::size_t count);

}  // namespace taskbag::gateway
