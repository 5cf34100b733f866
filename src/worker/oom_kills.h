#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "taskbag/units.h"

namespace taskbag::worker {

// Tells the kernel's OOM killer from any other SIGKILL. The kernel counts its victims, but does not name them.
class OomKills {
 public:
  // `root` is what /proc and /sys are under.
  explicit OomKills(const std::string& root = {});

  // The count, as of a second ago at most: reading it costs more than a task may.
  std::int64_t recent_count();
  // Whether there has been a kill since the count was `before`. Each kill explains only one death.
  bool claim_one_since(std::int64_t before);

 private:
  std::optional<std::int64_t> read() const;

  std::string file_;
  std::int64_t count_ = 0;
  Duration stale_at_{};
  std::int64_t claimed_ = 0;
};

}  // namespace taskbag::worker
