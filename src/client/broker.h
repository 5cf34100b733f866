#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "taskbag/client.h"
#include "taskbag/consumer.h"

// What the public classes in src/library need of whatever holds the queues. They have checked the sizes of payloads and
// results by then. Everything here is safe across threads, and throws taskbag::Error: `bad_input`, with the reason, for
// what a backend cannot do.
namespace taskbag::client {

// The inside of a Producer, and with a listener that of a Master. Its destructor waits like flush(), and no call of the
// listener follows.
class Feed {
 public:
  // Hears what becomes of the tasks. It may be called on any thread and under the backend's locks, and calls no
  // backend.
  class Listener {
   public:
    virtual ~Listener() = default;
    // The next `count` tasks, in the order of put(), are durable, and have the ids from `first` on.
    virtual void on_stored(QueueTaskId first, std::uint64_t count) = 0;
    // Once for each task, after on_stored(). Each is answered, dead, gone or unknown.
    virtual void on_ended(std::span<Listed> tasks) = 0;
    // No more tasks will be stored. Those that have been are still followed.
    virtual void on_refused(const Error& error) = 0;
    // Nothing more will be heard.
    virtual void on_lost(const Error& error) = 0;
  };

  virtual ~Feed() = default;
  virtual void put(std::string_view payload) = 0;
  virtual void flush() = 0;
  virtual std::uint64_t durable() const = 0;

  // These two need a listener, and do not wait. follow() has it hear of tasks that others have put.
  virtual void follow(std::span<const QueueTaskId> ids) = 0;
  // The answer has been handed over, and need not be kept. It never throws.
  virtual void forget(QueueTaskId id) = 0;
};

// The inside of a Consumer, which has a connection and threads of its own. Its destructor stops it, and waits for the
// running tasks.
class Intake {
 public:
  // Runs a task, and returns the reason if it failed, in which case the results do not count. It never throws.
  using Work = std::function<std::optional<std::string>(const Message&, Results&)>;

  virtual ~Intake() = default;
  // Serves this queue too. It starts with none.
  virtual void add(std::string_view queue) = 0;
  virtual std::uint64_t wait(std::uint64_t count) = 0;
  virtual void stop() = 0;
};

// The inside of a Client, whose header has the contracts. It outlives its feeds.
class Broker {
 public:
  struct Taken {
    Lease lease;
    std::string payload;
  };

  virtual ~Broker() = default;

  // Empty if the time ran out.
  virtual std::optional<QueueTaskId> put(std::string_view queue, std::string_view payload, const PutOptions& options,
                                         Duration timeout) = 0;
  virtual std::unique_ptr<Feed> feed(std::string_view queue, const PutOptions& options, std::uint64_t window,
                                     Feed::Listener* listener) = 0;

  // `most` is at least 1.
  virtual std::vector<Taken> take(std::string_view queue, std::size_t most, Duration timeout) = 0;
  virtual std::optional<std::string> read(std::string_view queue, Duration timeout) = 0;
  // Both return once that is durable: false if a lease had been lost. There are results only with a single lease.
  virtual bool finish(std::string_view queue, std::span<const Lease> leases, const Results& results) = 0;
  virtual bool fail(std::string_view queue, const Lease& lease, std::string_view reason) = 0;
  // It never throws.
  virtual void give_back(std::string_view queue, const Lease& lease) = 0;

  // Waits until the task is answered, dead, gone or unknown. Empty if the time ran out.
  virtual std::optional<Listed> await(std::string_view queue, QueueTaskId id, Duration timeout) = 0;
  virtual void forget(std::string_view queue, QueueTaskId id) = 0;
  virtual std::vector<Listed> list(std::string_view queue, const ListOptions& options) = 0;
  virtual std::vector<GroupMember> workers(std::string_view group) = 0;
};

// Both take an address that has been located, and return once they are connected.
struct Backend {
  std::shared_ptr<Broker> (*connect)(Address address);
  // The options have at least one thread, and a prefetch no smaller than that.
  std::unique_ptr<Intake> (*consume)(Address address, Intake::Work work, ConsumerOptions options);
};

}  // namespace taskbag::client
