#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "taskbag/address.h"
#include "taskbag/client.h"
#include "taskbag/error.h"
#include "taskbag/ids.h"

namespace taskbag {

namespace client {
class Intake;
}

// A task as a consumer's handler sees it. Its strings are valid until the handler returns.
struct Message {
  std::string_view payload;
  QueueTaskId id = 0;
  std::uint32_t attempt = 0;  // From 1.
  std::string_view queue;
};

struct ConsumerOptions {
  std::uint32_t threads = 1;
  // How many tasks it may hold of each queue. Those that it has not started move if another consumer is idle.
  std::uint32_t prefetch = 1024;
  std::string name{};   // For `taskbag workers`. By default the host and the process id.
  std::string group{};  // For Client::workers().
};

// A worker: it calls a handler for each task, on threads of its own, from construction until stop().
// A task is finished when the handler returns, and has failed if it throws. It may take as long as it likes. A task can
// arrive again after a crash, so a handler should be safe to repeat. The consumer waits for a lost server to come back.
class Consumer {
 public:
  using Handler = std::function<void(const Message&)>;
  // What it adds to the results is stored if it returns, in the step that finishes the task.
  using HandlerWithResults = std::function<void(const Message&, Results&)>;

  // Throws `unreachable` if there is no server.
  Consumer(Address address, std::string_view queue, Handler handler, ConsumerOptions options = {});
  Consumer(Address address, std::string_view queue, HandlerWithResults handler, ConsumerOptions options = {});
  ~Consumer();

  // Serves another queue too, with the same connection, threads and handler. The queues take turns.
  void also(std::string_view queue);
  // Waits until `count` tasks in all are durably finished, or until stop(). Returns how many are.
  std::uint64_t wait(std::uint64_t count = UINT64_MAX);
  // Starts no more tasks, and gives back those that are waiting. Safe from any thread, and from the handler.
  // The destructor then waits for the running ones.
  void stop();

 private:
  std::unique_ptr<client::Intake> intake_;
};

}  // namespace taskbag
