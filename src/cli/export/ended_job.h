#pragma once

#include <deque>
#include <filesystem>
#include <string>
#include <vector>

#include "proto/wire.pb.h"

namespace taskbag::cli {

// All that an export needs to know.
struct EndedJob {
  pb::JobSummary summary;
  std::filesystem::path directory;
  std::vector<pb::Policy> policies;
  std::deque<pb::ResultPage::Row> tasks;  // By index.
};

inline bool has_run(const pb::Result& result) { return result.started() != 0 && result.ended() >= result.started(); }

// The tasks must have their commands and parents.
std::string wfformat_trace(const EndedJob& job);
// In Chrome's trace event format.
std::string perfetto_timeline(const EndedJob& job);

}  // namespace taskbag::cli
