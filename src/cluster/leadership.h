#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "cluster/node.h"
#include "cluster/routine.h"
#include "etcd/journal.h"
#include "etcd/upkeep.h"

namespace taskbag::cluster {

// What a leader does for etcd beside serving, on threads of its own, so that a busy server still shows a pulse.
class Leadership {
 public:
  // These are called on those threads.
  struct Handlers {
    std::function<void(const pb::Nodes&, std::uint64_t etcd_term)> on_pulse;
    // It has been replaced, or cannot reach a majority.
    std::function<void(const std::string&)> on_end;
  };

  // The journal has just taken over.
  Leadership(const NodeOptions& options, etcd::Journal& journal, Handlers handlers);

 private:
  bool pulse();
  bool keep_up();

  const NodeOptions& options_;
  Handlers handlers_;
  etcd::Client client_;
  etcd::Fence reign_;
  std::uint64_t pulses_;
  etcd::Upkeep upkeep_;
  std::shared_ptr<std::atomic<bool>> has_room_;
  Routine pulsing_;
  Routine keeping_up_;
};

}  // namespace taskbag::cluster
