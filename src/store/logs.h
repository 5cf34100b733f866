#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <vector>

#include "proto/model.pb.h"
#include "taskbag/ids.h"

namespace taskbag::store {

// What tasks wrote, in one file per job. It survives a crash of the server, but is not synced for each write.
// Memory and open files are bounded however many jobs there are and however much a task writes.
class Logs {
 public:
  // Returns false to stop after this chunk. It must not use the Logs.
  using Visitor = std::function<bool(pb::Output&)>;

  struct Progress {
    std::uint64_t cursor = 0;  // Pass it to the next read() of the same task to go on from here, also after a restart.
    bool at_end = true;
  };

  // `directory` is the bag's.
  explicit Logs(const std::filesystem::path& directory);
  ~Logs();

  // Ignores what it has already, going by attempt and position. A full disk throws `full`, naming the file, and leaves
  // the log as it was.
  void append(JobId job, const pb::Output& output);

  // Visits a task's chunks in order, from `cursor` (0 at first). `attempt` 0 means all attempts.
  Progress read(JobId job, TaskIndex task, std::uint32_t attempt, std::uint64_t cursor, const Visitor& visit);

  // Reads a log in the order in which it was written: the chunk at `cursor` (0 at first), unless that is past `end`.
  // Returns the next cursor, or 0 if there was no chunk.
  std::uint64_t scan(JobId job, std::uint64_t cursor, std::uint64_t end, pb::Output& output);
  // An `end` that leaves out what is appended from now on. 0 if the job has no log.
  std::uint64_t size(JobId job) const;

  // Those that have a log, in no order.
  std::vector<JobId> jobs() const;
  void remove(JobId job);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace taskbag::store
