#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "proto/model.pb.h"
#include "taskbag/ids.h"
#include "taskbag/units.h"

namespace taskbag::store {

// Finished jobs, on disk and out of memory. A job is a summary and some opaque chunks.
// Nothing is opened or created until it is needed. Damage throws `system`, naming the file; a full disk throws `full`.
class Archive {
 public:
  explicit Archive(const std::filesystem::path& directory);
  ~Archive();

  // Writes are seen by the reads below at once, and are durable only after sync(). If one throws, all since the last
  // sync() are undone. Chunk 0 replaces all that was stored for the job; its summary is added last.
  void add_chunk(JobId job, std::uint32_t index, std::string_view chunk);
  void add_summary(const pb::JobSummary& summary);
  void remove(JobId job);
  void sync();

  std::optional<pb::JobSummary> find(JobId job);
  std::optional<pb::JobSummary> newest_named(std::string_view name);
  // The newest `limit` jobs with ids below `before`, newest first.
  std::vector<pb::JobSummary> list(JobId before, std::size_t limit);
  // The job with the earliest `forget_at`, if any has one.
  std::optional<pb::JobSummary> next_to_forget();
  void read(JobId job, const std::function<void(std::string_view chunk)>& on_chunk);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace taskbag::store
