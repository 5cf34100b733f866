#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rabbit/channel.h"
#include "rabbit/declarer.h"
#include "taskbag/client.h"

// Tasks and their answers as AMQP messages, and the queues that hold them. docs/rabbitmq.md describes the same.
namespace taskbag::rabbit {

// One of the broker's queues that stand for a queue of tasks.
struct Place {
  enum class Kind { ready, delayed, dead, answer, forgotten };  // The last stands in for an answer's queue.

  std::string queue;
  Kind kind = Kind::ready;
  std::uint64_t number = 0;  // The delay in milliseconds, or the id of the task that is answered.

  std::string name() const;
  // Its own comes last, after those that it passes messages on to.
  std::vector<QueueShape> shapes() const;
};

// A persistent message, and where it goes.
struct Parcel {
  Place place;
  Properties properties;
  std::string body;
};

// What travels with a task's payload.
struct TaskNote {
  QueueTaskId id = 0;
  PutOptions options;
  std::uint32_t failures = 0;
  std::uint32_t losses = 0;  // How often the broker has taken this message back.

  std::uint32_t attempt() const { return failures + losses + 1; }
};

// Both throw `bad_input` for what RabbitMQ cannot do.
void check_task_queue(std::string_view queue);
void check_put(std::string_view queue, const PutOptions& options);

TaskNote note_in(const Delivery& task);
// Why the task cannot be read, if a newer taskbag has put it. Else empty.
std::string format_trouble(const Delivery& task);
// For the queue itself, or for a delay if the task may not start yet.
Parcel task_parcel(std::string_view queue, const TaskNote& note, std::string payload, Time now);
Parcel dead_parcel(std::string_view queue, const TaskNote& note, std::string payload, std::string_view reason);

// The task is answered, dead or gone.
Parcel ending_parcel(std::string_view queue, Listed task);
Listed ending_in(Delivery&& delivery, QueueTaskId id);

}  // namespace taskbag::rabbit
