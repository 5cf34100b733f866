#include "worker/oom_kills.h"

#include <algorithm>

#include "os/clock.h"
#include "os/kernel_file.h"
#include "worker/cgroup.h"

namespace taskbag::worker {

OomKills::OomKills(const std::string& root) {
  for (const std::string& group : cgroups(root, "memory")) {
    for (const char* name : {"/memory.events", "/memory.oom_control"}) {
      file_ = group + name;
      if (read()) return;
    }
  }
  file_ = root + "/proc/vmstat";
}

std::int64_t OomKills::recent_count() {
  if (const Duration now = os::uptime(); now >= stale_at_) {
    count_ = read().value_or(0);
    stale_at_ = now + std::chrono::seconds(1);
  }
  return count_;
}

bool OomKills::claim_one_since(std::int64_t before) {
  count_ = read().value_or(0);
  const std::int64_t next = std::max(before, claimed_) + 1;
  if (next > count_) return false;
  claimed_ = next;
  return true;
}

std::optional<std::int64_t> OomKills::read() const {
  return os::labelled_number(os::read_kernel_file(file_), "oom_kill ");
}

}  // namespace taskbag::worker
