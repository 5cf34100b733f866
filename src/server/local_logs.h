#pragma once

#include <optional>

#include "bag/id_set.h"
#include "proto/wire.pb.h"
#include "store/logs.h"

namespace taskbag::server {

// Reads the logs that `request.sources` name, as far as they fit in a page.
pb::LogPage read_sources(store::Logs& logs, const pb::ReadLog& request);

// The logs that one node of several wrote while it led. It serves and tidies them in any role.
class LocalLogs {
 public:
  explicit LocalLogs(const std::filesystem::path& directory) : logs_(directory) {}

  pb::LogPage read(const pb::ReadLog& request);
  // Removes the logs of forgotten jobs. It costs next to nothing if no job was forgotten since the last call.
  void sweep(const bag::IdSet& forgotten);

  // For Options::logs, so that the node has one index of each file.
  store::Logs& files() { return logs_; }

 private:
  store::Logs logs_;
  std::optional<bag::IdSet> swept_;
};

}  // namespace taskbag::server
