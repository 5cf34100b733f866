#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "rpc/exceptions.h"
#include "rpc/naming.h"
#include "taskbag/client.h"
#include "taskbag/rpc/client.h"

// A durable call is a task on a queue beside its interface's, and its result is that task's answer. Both are stored:
// lines of text, the first of which is the version of the format, and then the encoded bytes.
//
//   the task     "call/1", the method's full name, the codec
//   its answer   "result/1", the codec, and the name of the exception if it threw
namespace taskbag::rpc {

// These two are for the server. The first throws `bad_input`.
Request read_durable_call(std::string_view queue, std::string_view payload);
std::string durable_result(const Request& call, const Answer& answer);

// A client's way to where durable calls are kept. It connects when it is first used. Safe across threads.
class Keeper {
 public:
  explicit Keeper(std::optional<Address> address) : address_(std::move(address)) {}

  std::string submit(const Target& target, std::string_view arguments, Duration timeout);
  std::string collect(std::string_view id, Duration timeout, const codec::Codec& codec, const Declared& exceptions);
  void forget(std::string_view id);

 private:
  std::optional<std::string> await(const std::string& queue, QueueTaskId task, Duration deadline);
  taskbag::Client connect(Duration timeout);

  const std::optional<Address> address_;
  std::mutex mutex_;
  std::optional<taskbag::Client> client_;
};

}  // namespace taskbag::rpc
