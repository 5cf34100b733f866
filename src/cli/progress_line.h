#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>

#include "cli/console.h"
#include "proto/model.pb.h"
#include "taskbag/units.h"

namespace taskbag::cli {

// How some jobs are getting on: one live line on a terminal, and elsewhere plain lines at growing intervals.
class ProgressLine {
 public:
  explicit ProgressLine(Console& console);
  ~ProgressLine() { console_.show_status({}); }

  void update(std::span<const pb::JobSummary> jobs);

 private:
  struct Mark {
    Duration time{};
    std::uint64_t ended = 0;
  };

  std::string estimate(const pb::JobSummary& all, Mark now);

  Console& console_;
  const Duration start_;
  Duration next_plain_line_;
  std::uint64_t ended_when_printed_ = UINT64_MAX;
  std::optional<Mark> first_;  // When the first task was seen to run.
  Mark latest_;                // When one was last seen to end.
  std::set<std::string> notes_;
};

}  // namespace taskbag::cli
