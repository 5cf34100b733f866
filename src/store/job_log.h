#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <unordered_map>

#include "store/log_file.h"
#include "store/logs.h"

namespace taskbag::store {

// One job's log, by task. A task's chunks are linked on disk, so only its first and last are known in memory.
class JobLog {
 public:
  explicit JobLog(const std::filesystem::path& path);

  void append(const pb::Output& output);
  // A cursor is the offset of the last chunk that was passed.
  Logs::Progress read(TaskIndex task, std::uint32_t attempt, std::uint64_t cursor, const Logs::Visitor& visit);
  std::uint64_t scan(std::uint64_t cursor, std::uint64_t end, pb::Output& output);

  std::size_t memory() const { return pages_.size() * sizeof(Page); }
  LogFile& file() { return file_; }

 private:
  struct Ends {
    std::uint64_t first = 0;
    std::uint64_t last = 0;
  };
  // In pages, so that tasks that wrote nothing cost next to nothing.
  static constexpr std::size_t page_tasks = 64;
  using Page = std::array<Ends, page_tasks>;

  void load(const Chunk& chunk, pb::Output& output);
  Ends ends_of(TaskIndex task) const;
  void note(TaskIndex task, std::uint64_t offset);
  std::uint64_t bytes_stored(Chunk last, std::uint32_t attempt);

  LogFile file_;
  std::unordered_map<TaskIndex, Page> pages_;
};

}  // namespace taskbag::store
