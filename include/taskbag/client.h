#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "taskbag/address.h"
#include "taskbag/error.h"
#include "taskbag/ids.h"
#include "taskbag/units.h"

namespace taskbag {

namespace client {
class Broker;
class Feed;
}  // namespace client

struct PutOptions {
  int priority = 0;  // Higher goes first.
  std::optional<Time> start_at{};
  std::optional<Time> expires_at{};  // If it is still waiting then, it goes on the dead list.
  std::uint32_t retries = 7;         // After that many failures and one more, it goes on the dead list.
};

// What is stored in the same step that finishes a task, and so once, however often that task is tried.
class Results {
 public:
  struct Entry {
    std::string queue;
    std::string payload;
    PutOptions options;
  };

  // Both throw `bad_input` once the results have more than 16M together.
  void put(std::string_view queue, std::string_view payload, const PutOptions& options = {});
  // The task's own answer, for Client::answer() or its Master. It is kept for 24 hours. The last one given counts.
  void answer(std::string_view bytes);

  const std::vector<Entry>& entries() const { return entries_; }
  const std::optional<std::string>& answer() const { return answer_; }

 private:
  std::vector<Entry> entries_;
  std::optional<std::string> answer_;
  std::size_t bytes_ = 0;
};

// Where a task stands. The numbers travel between client and server.
enum class Stage {
  ready = 0,
  delayed = 1,
  running = 2,  // A worker holds it.
  dead = 3,
  answered = 4,
  gone = 5,     // It left no answer, or was purged, or its answer was dropped.
  unknown = 6,  // It has never been put.
};

struct Listed {
  QueueTaskId id = 0;
  Stage stage = Stage::ready;
  std::string content;  // The answer if there is one, the last error of a dead task, and else the payload.
};

struct ListOptions {
  std::vector<Stage> stages{};  // All, if it is empty.
  QueueTaskId from = 0;
  std::size_t most = SIZE_MAX;
};

struct GroupMember {
  std::string name;
  std::vector<std::string> queues;
  std::uint64_t tasks = 0;  // Those that it is running or has prefetched.

  bool is_busy() const { return tasks > 0; }
};

// One attempt at a task.
struct Lease {
  QueueTaskId id = 0;
  std::uint32_t attempt = 0;
  std::uint64_t tag = 0;  // A broker's own number for it.
};

// A task that was taken from a queue. It is only leased: the queue gets it back if it is destroyed before it is
// finished, or if this process dies.
class Task {
 public:
  Task(Task&&) noexcept = default;
  Task& operator=(Task&& other) noexcept;
  ~Task();

  const std::string& payload() const { return payload_; }
  QueueTaskId id() const { return lease_.id; }
  std::uint32_t attempt() const { return lease_.attempt; }  // From 1.

  // Both return once that is durable, and throw `expired` if the lease had been lost to someone else.
  void finish(const Results& results = {});
  void fail(std::string_view reason);  // It is tried again after a backoff.

 private:
  friend class Client;
  Task(std::shared_ptr<client::Broker> broker, std::string_view queue, std::string payload, const Lease& lease)
      : broker_(std::move(broker)), queue_(queue), payload_(std::move(payload)), lease_(lease) {}
  void check_open() const;

  std::shared_ptr<client::Broker> broker_;  // Null once it is settled.
  std::string queue_;
  std::string payload_;
  Lease lease_;
};

// A connection to a bag. It outlives restarts of the server, and nothing that it sends again takes effect twice.
// Its copies share the connection. All methods are safe across threads, and throw taskbag::Error.
class Client {
 public:
  // Throws `unreachable` if there is no server.
  explicit Client(Address address = {});

  const Address& address() const { return address_; }

  // Returns once the task is durable. A Producer is much faster for many.
  // Throws `unreachable` when the time runs out, and the task may then be stored all the same, even later.
  QueueTaskId put(std::string_view queue, std::string_view payload, const PutOptions& options = {},
                  Duration timeout = forever);

  // Waits for the next task. Empty if there was none in time.
  std::optional<Task> take(std::string_view queue, Duration timeout = forever);
  // The same, with up to `most` that are there by then.
  std::vector<Task> take_many(std::string_view queue, std::size_t most, Duration timeout = forever);
  // Finishes tasks that came from one queue through this client, in one step.
  void finish(std::span<Task> tasks);

  // Waits for the next task, and returns its payload without taking it.
  std::optional<std::string> read(std::string_view queue, Duration timeout = forever);

  // Waits for the answer of a task that anyone has put, and leaves it for others. Empty if there was none in time.
  // Throws `dead` with the task's last error, `expired` if it is gone, and `unknown_name` if it was never put.
  std::optional<std::string> answer(std::string_view queue, QueueTaskId id, Duration timeout = forever);
  // Drops the task's answer, if it has one by now.
  void forget(std::string_view queue, QueueTaskId id);

  // A queue's tasks and answers, by id. A long list is read in pages, and so does not show a single moment.
  std::vector<Listed> list(std::string_view queue, const ListOptions& options = {});
  // The connected consumers that have joined a group, by name.
  std::vector<GroupMember> workers(std::string_view group);

 private:
  friend class Producer;
  friend class Assignments;
  Address address_;
  std::shared_ptr<client::Broker> broker_;
};

}  // namespace taskbag
