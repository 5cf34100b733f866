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
class Taker;
}

struct PutOptions {
  int priority = 0;  // Higher goes first.
  std::optional<Time> start_at;
  std::optional<Time> expires_at;  // If it is still waiting then, it goes on the dead list.
  std::uint32_t retries = 7;       // After that many failures and one more, it goes on the dead list.
};

// Tasks to put in the same step that finishes another. So they are put once, however often that one is tried.
class Results {
 public:
  struct Entry {
    std::string queue;
    std::string payload;
    PutOptions options;
  };

  // Throws `bad_input` once they have more than 16M together.
  void put(std::string_view queue, std::string_view payload, const PutOptions& options = {});
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;
  std::size_t bytes_ = 0;
};

// A task that was taken from a queue. It is only leased: the queue gets it back if it is destroyed before it is
// finished, or if this process dies.
class Task {
 public:
  Task(Task&&) noexcept = default;
  Task& operator=(Task&& other) noexcept;
  ~Task();

  const std::string& payload() const { return payload_; }
  QueueTaskId id() const { return id_; }
  std::uint32_t attempt() const { return attempt_; }  // From 1.

  // Both return once that is durable, and throw `expired` if the lease had been lost to someone else.
  void finish(const Results& results = {});
  void fail(std::string_view reason);  // It is tried again after a backoff.

 private:
  friend class client::Taker;
  Task() = default;

  std::shared_ptr<client::Taker> taker_;  // Null once it is settled.
  std::string queue_;
  std::string payload_;
  QueueTaskId id_ = 0;
  std::uint32_t attempt_ = 0;
};

// A connection to a bag. It outlives restarts of the server, and nothing that it sends again takes effect twice.
// Its copies share the connection. All methods are safe across threads, and throw taskbag::Error.
class Client {
 public:
  // Throws `unreachable` if there is no server.
  explicit Client(Address address = {});

  const Address& address() const { return address_; }

  // Returns once the task is durable. A Producer is much faster for many.
  QueueTaskId put(std::string_view queue, std::string_view payload, const PutOptions& options = {});

  // Waits for the next task. Empty if there was none in time.
  std::optional<Task> take(std::string_view queue, Duration timeout = forever);
  // The same, with up to `most` that are there by then.
  std::vector<Task> take_many(std::string_view queue, std::size_t most, Duration timeout = forever);
  // Finishes tasks that came from one queue through this client, in one step.
  void finish(std::span<Task> tasks);

  // Waits for the next task, and returns its payload without taking it.
  std::optional<std::string> read(std::string_view queue, Duration timeout = forever);

 private:
  friend class Producer;
  Address address_;
  std::shared_ptr<client::Taker> taker_;
};

}  // namespace taskbag
