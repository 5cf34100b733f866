#pragma once

#include <optional>
#include <string>

#include "os/file.h"
#include "os/spawn.h"
#include "worker/order.h"

namespace taskbag::worker {

struct Launched {
  pid_t pid = 0;
  // The reading ends of its pipes, which never block. A stream that goes to a file has none.
  os::Fd output;
  os::Fd errors;
  os::Fd call;  // Of an HTTP task: where its result will be.
};

// Checks the task's inputs, makes room for its outputs and starts it, with `gpus` as CUDA_VISIBLE_DEVICES.
// If that cannot be done, there is no pid and `result` says why.
Launched launch(const os::Spawner& spawner, const Order& order, const std::optional<std::string>& gpus,
                pb::Result& result);

// The first of `files` that does not exist.
std::optional<std::string> first_missing(const std::string& directory,
                                         const google::protobuf::RepeatedPtrField<std::string>& files);

}  // namespace taskbag::worker
