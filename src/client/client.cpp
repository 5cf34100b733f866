#include "taskbag/client.h"

#include <fmt/core.h>

#include "bag/strings.h"
#include "client/taker.h"
#include "os/text.h"

namespace taskbag {

using client::Taker;

void Results::put(std::string_view queue, std::string_view payload, const PutOptions& options) {
  constexpr std::size_t framing = 64;
  const std::size_t bytes = bytes_ + queue.size() + payload.size() + framing;
  if (bytes > limits::payload_bytes) {
    throw Error(ErrorCode::bad_input,
                fmt::format("One task's results can have at most {} together. Put them in files, and send the names.",
                            os::format_size(limits::payload_bytes)));
  }
  bytes_ = bytes;
  entries_.push_back({std::string(queue), std::string(payload), options});
}

Task& Task::operator=(Task&& other) noexcept {
  if (this == &other) return *this;
  Taker::give_back(*this);
  taker_ = std::move(other.taker_);
  queue_ = std::move(other.queue_);
  payload_ = std::move(other.payload_);
  id_ = other.id_;
  attempt_ = other.attempt_;
  return *this;
}

Task::~Task() { Taker::give_back(*this); }

void Task::finish(const Results& results) { Taker::settle({this, 1}, std::nullopt, results); }

void Task::fail(std::string_view reason) { Taker::settle({this, 1}, reason); }

Client::Client(Address address) : address_(std::move(address)), taker_(std::make_shared<Taker>(address_)) {}

QueueTaskId Client::put(std::string_view queue, std::string_view payload, const PutOptions& options) {
  client::check_payload(payload);
  pb::Request request;
  *request.mutable_put() = client::empty_put(queue, options);
  bag::append(*request.mutable_put()->mutable_payloads(), payload);
  auto lock = taker_->connection().lock();
  return taker_->connection().call(lock, std::move(request)).number();
}

std::optional<Task> Client::take(std::string_view queue, Duration timeout) {
  std::vector<Task> tasks = take_many(queue, 1, timeout);
  return tasks.empty() ? std::nullopt : std::optional(std::move(tasks.front()));
}

std::vector<Task> Client::take_many(std::string_view queue, std::size_t most, Duration timeout) {
  return taker_->take(std::string(queue), most, timeout);
}

void Client::finish(std::span<Task> tasks) { Taker::settle(tasks, std::nullopt); }

std::optional<std::string> Client::read(std::string_view queue, Duration timeout) {
  return taker_->read(std::string(queue), timeout);
}

}  // namespace taskbag
