#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "proto/model.pb.h"
#include "taskbag/ids.h"
#include "taskbag/units.h"

namespace taskbag::store {

// Finished jobs, out of memory. A job is a summary and some opaque chunks. Damage throws `system`, and no room `full`.
class Archive {
 public:
  virtual ~Archive() = default;

  // Writes are seen by the reads below at once, and are durable only after sync(). If one throws, those since the last
  // sync() may be undone. Chunk 0 replaces all that was stored for the job; its summary is added last.
  virtual void add_chunk(JobId job, std::uint32_t index, std::string_view chunk) = 0;
  virtual void add_summary(const pb::JobSummary& summary) = 0;
  virtual void remove(JobId job) = 0;
  virtual void sync() = 0;
  // Where other servers share the archive: the jobs that they removed last. It names them only once.
  virtual std::vector<JobId> removed_by_others() { return {}; }

  virtual std::optional<pb::JobSummary> find(JobId job) = 0;
  virtual std::optional<pb::JobSummary> newest_named(std::string_view name) = 0;
  // The newest `limit` jobs with ids below `before`, newest first.
  virtual std::vector<pb::JobSummary> list(JobId before, std::size_t limit) = 0;
  // The job with the earliest `forget_at`, if any has one.
  virtual std::optional<pb::JobSummary> next_to_forget() = 0;
  virtual void read(JobId job, const std::function<void(std::string_view chunk)>& on_chunk) = 0;
};

}  // namespace taskbag::store
