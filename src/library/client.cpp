#include "taskbag/client.h"

#include <fmt/core.h>

#include <utility>

#include "client/location.h"
#include "library/backend.h"
#include "os/text.h"
#include "taskbag/limits.h"

namespace taskbag {

namespace {

std::size_t checked_total(std::size_t bytes) {
  if (bytes <= limits::payload_bytes) return bytes;
  throw Error(ErrorCode::bad_input,
              fmt::format("One task's results can have at most {} together. Put them in files, and send the names.",
                          os::format_size(limits::payload_bytes)));
}

void check_held(bool was_held) {
  if (was_held) return;
  throw Error(ErrorCode::expired,
              "A task's lease had expired while this program was silent or cut off, so the queue has "
              "given it out again.");
}

}  // namespace

void Results::put(std::string_view queue, std::string_view payload, const PutOptions& options) {
  constexpr std::size_t framing = 64;
  bytes_ = checked_total(bytes_ + queue.size() + payload.size() + framing);
  entries_.push_back({std::string(queue), std::string(payload), options});
}

void Results::answer(std::string_view bytes) {
  bytes_ = checked_total(bytes_ - (answer_ ? answer_->size() : 0) + bytes.size());
  answer_ = bytes;
}

Task& Task::operator=(Task&& other) noexcept {
  if (this == &other) return *this;
  const Task replaced(std::move(*this));
  broker_ = std::move(other.broker_);
  queue_ = std::move(other.queue_);
  payload_ = std::move(other.payload_);
  lease_ = other.lease_;
  return *this;
}

Task::~Task() {
  if (broker_) broker_->give_back(queue_, lease_);
}

void Task::check_open() const {
  if (!broker_) throw Error(ErrorCode::bad_input, "A task can be finished or failed only once.");
}

void Task::finish(const Results& results) {
  check_open();
  check_held(std::exchange(broker_, {})->finish(queue_, {&lease_, 1}, results));
}

void Task::fail(std::string_view reason) {
  check_open();
  check_held(std::exchange(broker_, {})->fail(queue_, lease_, reason.substr(0, limits::tail_bytes)));
}

Client::Client(Address address) : address_(std::move(address)) {
  const Address located = client::locate(address_);
  broker_ = library::backend_for(located).connect(located);
}

QueueTaskId Client::put(std::string_view queue, std::string_view payload, const PutOptions& options, Duration timeout) {
  library::check_payload(payload);
  if (const std::optional<QueueTaskId> id = broker_->put(queue, payload, options, timeout)) return *id;
  throw Error(
      ErrorCode::unreachable,
      fmt::format(R"(A put on the queue "{}" was not confirmed in time. The task may or may not be stored.)", queue));
}

std::optional<Task> Client::take(std::string_view queue, Duration timeout) {
  std::vector<Task> tasks = take_many(queue, 1, timeout);
  return tasks.empty() ? std::nullopt : std::optional(std::move(tasks.front()));
}

std::vector<Task> Client::take_many(std::string_view queue, std::size_t most, Duration timeout) {
  std::vector<Task> tasks;
  if (most == 0) return tasks;
  for (auto& [lease, payload] : broker_->take(queue, most, timeout)) {
    tasks.push_back(Task(broker_, queue, std::move(payload), lease));
  }
  return tasks;
}

void Client::finish(std::span<Task> tasks) {
  if (tasks.empty()) return;
  const std::shared_ptr<client::Broker> broker = tasks.front().broker_;
  std::vector<Lease> leases;
  for (const Task& task : tasks) {
    task.check_open();
    if (task.broker_ != broker || task.queue_ != tasks.front().queue_) {
      throw Error(ErrorCode::bad_input, "Tasks that are finished together must come from one client and one queue.");
    }
    leases.push_back(task.lease_);
  }
  for (Task& task : tasks) task.broker_.reset();
  check_held(broker->finish(tasks.front().queue_, leases, {}));
}

std::optional<std::string> Client::read(std::string_view queue, Duration timeout) {
  return broker_->read(queue, timeout);
}

std::optional<std::string> Client::answer(std::string_view queue, QueueTaskId id, Duration timeout) {
  std::optional<Listed> ended = broker_->await(queue, id, timeout);
  if (!ended) return std::nullopt;
  if (ended->stage != Stage::answered) throw library::lack_of_answer(queue, *ended);
  return std::move(ended->content);
}

void Client::forget(std::string_view queue, QueueTaskId id) { broker_->forget(queue, id); }

std::vector<Listed> Client::list(std::string_view queue, const ListOptions& options) {
  return broker_->list(queue, options);
}

std::vector<GroupMember> Client::workers(std::string_view group) { return broker_->workers(group); }

}  // namespace taskbag
