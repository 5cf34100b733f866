#include "rabbit/task_format.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "os/hash.h"
#include "taskbag/limits.h"

namespace taskbag::rabbit {

namespace {

using std::chrono::milliseconds;
using Kind = Place::Kind;

constexpr std::uint32_t format_version = 1;  // Also of a message that names none, so that any program can put a task.
constexpr std::size_t longest_suffix = std::string_view(".answer.18446744073709551615").size();
// Messages leave a queue in order, so each delay needs a queue of its own. They double, and a wait is a sum of them.
constexpr std::uint64_t shortest_delay = 250;
constexpr std::uint64_t most_short_delays = 1U << 14U;

QueueShape quorum_queue(const Place& place, const std::optional<Place>& next) {
  QueueShape shape{place.name(), {{"x-queue-type", "quorum"}}};
  if (!next) {
    // Or RabbitMQ 4 drops a dead task that has been looked at 20 times. Its -1 for no limit is refused by 3.10.
    shape.arguments.emplace_back("x-delivery-limit", INT32_MAX);
    return shape;
  }
  shape.arguments.insert(shape.arguments.end(), {{"x-dead-letter-exchange", ""},
                                                 {"x-dead-letter-routing-key", next->name()},
                                                 {"x-dead-letter-strategy", "at-least-once"},
                                                 {"x-overflow", "reject-publish"}});
  return shape;
}

std::uint32_t count_in(const Table& headers, std::string_view name, std::uint32_t otherwise = 0) {
  return static_cast<std::uint32_t>(
      std::clamp<std::int64_t>(number_in(headers, name).value_or(otherwise), 0, INT32_MAX / 2));
}

std::optional<Time> time_in(const Table& headers, std::string_view name) {
  const std::optional<std::int64_t> micros = number_in(headers, name);
  return micros ? std::optional(from_micros(*micros)) : std::nullopt;
}

Properties persistent(QueueTaskId id) { return {.message_id = std::to_string(id), .is_persistent = true}; }

}  // namespace

std::string Place::name() const {
  if (kind == Kind::ready) return queue;
  if (kind == Kind::dead) return queue + ".dead";
  return fmt::format("{}.{}.{}", queue, kind == Kind::delayed ? "delay" : "answer", number);
}

std::vector<QueueShape> Place::shapes() const {
  // A quorum queue for each answer would be a Raft cluster for each.
  if (kind == Kind::answer || kind == Kind::forgotten) {
    const Duration lifetime = kind == Kind::answer ? limits::answer_lifetime : std::chrono::minutes(1);
    // A vhost's default type may be quorum, and such a queue drops what has been read 20 times.
    return {{name(), {{"x-queue-type", "classic"}, {"x-expires", lifetime / milliseconds(1)}}, true}};
  }
  const Place ready{queue};
  const Place dead{queue, Kind::dead};
  std::vector<QueueShape> shapes{quorum_queue(dead, std::nullopt)};
  // RabbitMQ 4 drops a message that keeps coming back, unless it has somewhere to go.
  if (kind != Kind::dead) shapes.push_back(quorum_queue(ready, dead));
  if (kind == Kind::delayed) {
    shapes.push_back(quorum_queue(*this, ready));
    shapes.back().arguments.emplace_back("x-message-ttl", static_cast<std::int64_t>(number));
  }
  return shapes;
}

void check_task_queue(std::string_view queue) { check_queue_name(queue, short_text_bytes - longest_suffix); }

void check_put(std::string_view queue, const PutOptions& options) {
  check_task_queue(queue);
  if (options.priority != 0) {
    throw Error(ErrorCode::bad_input,
                "Tasks on RabbitMQ have no priorities. Use a queue for each priority, or keep the queue in a bag.");
  }
  if (options.retries > limits::retries) {
    throw Error(ErrorCode::bad_input, fmt::format("A task can have at most {} retries.", limits::retries));
  }
}

TaskNote note_in(const Delivery& task) {
  const auto& [id, headers] = std::tie(task.properties.message_id, task.properties.headers);
  return {.id = id.empty() ? 0 : number_from(id).value_or(os::hash(id)),
          .options = {.start_at = time_in(headers, "start_at"),
                      .expires_at = time_in(headers, "expires_at"),
                      .retries = count_in(headers, "retries", PutOptions().retries)},
          .failures = count_in(headers, "failures"),
          // From 4.3 on, only the second counts a consumer's timeout.
          .losses = std::max(count_in(headers, "x-delivery-count"), count_in(headers, "x-acquired-count"))};
}

std::string format_trouble(const Delivery& task) {
  const std::uint32_t format = count_in(task.properties.headers, "taskbag_format", format_version);
  if (format <= format_version) return {};
  return fmt::format("It has format {}, and this taskbag reads formats up to {}. Use a newer taskbag.", format,
                     format_version);
}

Parcel task_parcel(std::string_view queue, const TaskNote& note, std::string payload, Time now) {
  Parcel parcel{{std::string(queue)}, persistent(note.id), std::move(payload)};
  Table& headers = parcel.properties.headers;
  const PutOptions& options = note.options;
  if (options.retries != PutOptions().retries) headers.emplace_back("retries", options.retries);
  if (note.failures > 0) headers.emplace_back("failures", note.failures);
  if (options.expires_at) headers.emplace_back("expires_at", to_micros(*options.expires_at));
  if (options.start_at > now) {
    headers.emplace_back("start_at", to_micros(*options.start_at));
    const auto short_delays = static_cast<std::uint64_t>((*options.start_at - now) / milliseconds(shortest_delay));
    parcel.place.kind = Kind::delayed;
    parcel.place.number =
        shortest_delay * std::bit_floor(std::clamp<std::uint64_t>(short_delays, 1, most_short_delays));
  }
  return parcel;
}

Parcel dead_parcel(std::string_view queue, const TaskNote& note, std::string payload, std::string_view reason) {
  Parcel parcel{{std::string(queue), Kind::dead}, persistent(note.id), std::move(payload)};
  parcel.properties.headers = {{"error", std::string(reason)}};
  return parcel;
}

Parcel ending_parcel(std::string_view queue, Listed task) {
  const Kind kind = task.stage == Stage::gone ? Kind::forgotten : Kind::answer;
  Parcel parcel{{std::string(queue), kind, task.id}, persistent(task.id), std::move(task.content)};
  if (task.stage != Stage::answered) parcel.properties.type = task.stage == Stage::dead ? "dead" : "gone";
  return parcel;
}

Listed ending_in(Delivery&& delivery, QueueTaskId id) {
  const std::string& type = delivery.properties.type;
  return {id, type == "dead" ? Stage::dead : type == "gone" ? Stage::gone : Stage::answered, std::move(delivery.body)};
}

}  // namespace taskbag::rabbit
