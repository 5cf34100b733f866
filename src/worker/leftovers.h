#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <set>

#include "os/process_tree.h"
#include "taskbag/units.h"

namespace taskbag::worker {

// The processes that tasks leave behind. A task's main process adopts its own orphans for as long as it lives, so any
// other child of the guardian comes from a task whose main process has exited.
class Leftovers {
 public:
  struct Spared {
    std::function<bool(pid_t)> is_main_process;
    // A leftover that holds one of these pipes, or has a descendant that does, is still at work for its task.
    std::function<std::set<ino_t>()> open_pipes;
  };

  // How long a killed process is waited for. One that is stuck in the kernel must not stall every task.
  static constexpr Duration patience = std::chrono::seconds(1);

  explicit Leftovers(Spared spared) : spared_(std::move(spared)) {}

  // Kills those that are not spared. True if none is worth waiting for; else call it again when a child has died.
  bool sweep();

 private:
  Spared spared_;
  os::OwnChildren children_;
  std::map<pid_t, Duration> killed_at_;
};

}  // namespace taskbag::worker
