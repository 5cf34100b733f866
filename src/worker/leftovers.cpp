#include "worker/leftovers.h"

#include <algorithm>
#include <csignal>

#include "os/clock.h"

namespace taskbag::worker {

bool Leftovers::sweep() {
  const std::map<pid_t, Duration> killed_before = std::exchange(killed_at_, {});
  std::vector<pid_t> leftovers = children_.list();
  std::erase_if(leftovers, spared_.is_main_process);
  if (leftovers.empty()) return true;

  const std::set<ino_t> open_pipes = spared_.open_pipes();
  const auto holds_open_pipe = [&](pid_t pid) {
    return std::ranges::any_of(os::pipes_of(pid), [&](ino_t pipe) { return open_pipes.contains(pipe); });
  };
  const Duration now = os::uptime();
  for (const pid_t leftover : leftovers) {
    const std::vector<pid_t> tree = os::process_tree(leftover);
    if (std::ranges::any_of(tree, holds_open_pipe)) continue;
    os::signal_each(tree, SIGKILL);
    const auto earlier = killed_before.find(leftover);
    killed_at_[leftover] = earlier == killed_before.end() ? now : earlier->second;
  }
  return std::ranges::all_of(killed_at_, [&](const auto& killed) { return now - killed.second >= patience; });
}

}  // namespace taskbag::worker
