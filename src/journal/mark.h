#pragma once

#include <filesystem>

#include "journal/journal.h"
#include "os/file.h"

namespace taskbag::journal {

// The number of the last durable batch, kept outside the database: SQLite takes a damaged or shortened write-ahead log
// for one that ends there. The mark is never synced, so it may lag after a power cut, but it is never ahead.
class Mark {
 public:
  explicit Mark(std::filesystem::path path) : path_(std::move(path)) {}

  // 0 if there is no mark.
  Sequence read() const;
  // Leaves the mark lagging if the disk has no room for it.
  void write(Sequence sequence);

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  os::Fd file_;
};

}  // namespace taskbag::journal
