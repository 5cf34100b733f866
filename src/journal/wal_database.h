#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

#include "os/file.h"
#include "os/sqlite.h"
#include "taskbag/units.h"

namespace taskbag::journal {

// A database with a write-ahead log (WAL), and the upkeep of those two files.
//
// The database file always has room for every page in the WAL. So a full disk cannot stop a checkpoint, the WAL can
// always start over, and rows can always be deleted.
class WalDatabase {
 public:
  // Changes nothing in files that exist. Throws if they have a format above `newest_format`.
  WalDatabase(const std::filesystem::path& path, std::uint64_t newest_format);
  WalDatabase(const WalDatabase&) = delete;
  WalDatabase& operator=(const WalDatabase&) = delete;

  os::Database& sql() { return sql_; }
  const std::filesystem::path& wal_path() const { return wal_path_; }

  // Sets up a new file, and fills it. That becomes durable with the next commit.
  void create(const std::function<void()>& fill);
  // Checks what checksums on rows cannot, such as that no page is both free and in use.
  void check_structure();

  // Makes the change durable, or rolls it back.
  void commit(const std::function<void()>& change);
  // The same, but sooner, for a change that is one statement and inserts one row of at most `small_row_bytes`.
  void commit_small_row(const std::function<void()>& insert);
  static constexpr std::size_t small_row_bytes = 8 * KiB;
  // Makes durable what an earlier process wrote and did not live to sync.
  void sync();

  // Sizes the files for a disk with this much room to spare.
  void fit_into(std::uint64_t room);
  // Whether closing leaves one file and no WAL.
  void merge_on_close(bool merge);
  // Moves the WAL's pages into the database, and starts the WAL over.
  void checkpoint();

  bool untidy() const { return should_checkpoint() || should_prewrite() || should_shrink(); }
  void tidy();

 private:
  std::uint64_t idle_wal_budget() const;
  bool has_grown_much() const;
  bool should_checkpoint() const;
  bool should_prewrite() const;
  bool should_shrink() const;
  void transact(const std::function<void()>& change);
  void note_commit();
  void allocate(std::uint64_t bytes);
  void prewrite();

  std::filesystem::path wal_path_;
  os::Fd file_;  // Outlives the connection, because closing it drops the connection's lock.
  os::Database sql_;

  std::uint64_t file_size_ = 0;
  std::uint64_t used_ = 0;
  std::uint64_t free_ = 0;
  std::uint64_t wal_size_ = 0;
  std::uint64_t wal_used_ = 0;
  std::uint64_t wal_budget_ = 0;
  std::uint64_t most_used_ = 0;  // At any checkpoint.
  std::uint64_t commits_ = 0;
  std::uint64_t commits_in_wal_ = 0;
  bool cramped_ = true;
};

}  // namespace taskbag::journal
