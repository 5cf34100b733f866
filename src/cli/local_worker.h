#pragma once

#include <optional>
#include <thread>

#include "cli/bag_client.h"
#include "worker/worker.h"

namespace taskbag::cli {

// The worker inside a `run` that has no server. It has a thread of its own, so a slow reader of stdout holds up no
// task.
class LocalWorker {
 public:
  // If it fails, the error comes out of the bag's loop.
  LocalWorker(BagClient& bag, const bag::Resources& resources);
  ~LocalWorker();

  ClientId id() const { return worker_->id(); }

 private:
  net::Loop loop_;
  std::optional<worker::Worker> worker_;
  std::thread thread_;
};

// Throws `bad_input` if some task needs more than a local worker would ever have.
void check_fit(const google::protobuf::RepeatedPtrField<pb::Policy>& policies, const bag::Resources& resources);

}  // namespace taskbag::cli
