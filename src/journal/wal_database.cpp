#include "journal/wal_database.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sqlite3.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "taskbag/error.h"
#include "taskbag/units.h"

namespace taskbag::journal {
namespace {

constexpr std::uint64_t page_bytes = 4 * KiB;
constexpr std::uint64_t wal_header_bytes = 32;
constexpr std::uint64_t frame_bytes = page_bytes + 24;

// The files grow and shrink by this much at a time.
constexpr std::uint64_t step_bytes = 256 * KiB;
// A write checkpoints when the WAL has reached its budget. The larger that is, the more often a page is written over
// in the WAL and never copied.
constexpr std::uint64_t least_wal_budget = 1 * MiB;
constexpr std::uint64_t most_wal_budget = 64 * MiB;
// Pages that the database has gained must be copied anyway, and to copy many at once would hold up the next commit.
constexpr std::uint64_t most_growth_in_wal = 2 * MiB;
// Commits larger than this on average are a bulk load. It takes longer steps, since each costs three syncs.
constexpr std::uint64_t bulk_commit_bytes = 128 * KiB;
constexpr std::uint64_t most_bulk_growth_in_wal = 16 * MiB;
// Small commits reuse this much of the WAL, which is written in advance.
constexpr std::uint64_t most_idle_wal_budget = 8 * MiB;
constexpr std::uint64_t small_commit_bytes = 4 * frame_bytes;
// More than one small row can add to the file, even if it splits a page at every level of the tree.
constexpr std::uint64_t slack_bytes = 8 * page_bytes;
// Free pages up to this much are kept, since the next burst of work would need them again.
constexpr std::uint64_t spare_bytes = 32 * MiB;
// A short run is over before writing the WAL in advance would pay.
constexpr std::uint64_t commits_before_prewrite = 16;

constexpr const char* if_damaged =
    "Restore the bag's directory from a backup, or move it aside to start with an empty bag.";

std::uint64_t size_of(const std::filesystem::path& path) {
  std::error_code error;
  const std::uint64_t size = std::filesystem::file_size(path, error);
  return error ? 0 : size;
}

// SQLite follows a symbolic link, and keeps the WAL beside its target.
std::filesystem::path wal_of(const std::filesystem::path& path) {
  std::error_code ignored;
  return (is_symlink(path, ignored) ? path.parent_path() / read_symlink(path, ignored) : path).string() + "-wal";
}

// SQLite deletes a WAL that has no database.
std::filesystem::path unless_lost(const std::filesystem::path& path, const std::filesystem::path& wal) {
  if (size_of(path) >= page_bytes || size_of(wal) == 0) return path;
  throw Error(ErrorCode::system, fmt::format("{} is missing or cut short, and {} is of no use without it. {}",
                                             path.string(), wal.string(), if_damaged));
}

void sync_data(const os::Fd& file, const std::filesystem::path& path) {
  if (::fdatasync(file.get()) != 0) os::throw_errno("Cannot sync " + path.string());
}

}  // namespace

WalDatabase::WalDatabase(const std::filesystem::path& path, std::uint64_t newest_format)
    : wal_path_(wal_of(path)),
      sql_(unless_lost(path, wal_path_), if_damaged),
      file_size_(size_of(path)),
      wal_size_(size_of(wal_path_)) {
  file_ = os::open_file(path, O_RDWR);
  // Makes a checkpoint keep the room that allocate() took.
  int step = step_bytes;
  sqlite3_file_control(sql_.handle(), "main", SQLITE_FCNTL_CHUNK_SIZE, &step);
  // This takes the place of SQLite's own checkpoints.
  const auto on_commit = [](void* used, sqlite3*, const char*, int frames) {
    *static_cast<std::uint64_t*>(used) = wal_header_bytes + static_cast<std::uint64_t>(frames) * frame_bytes;
    return SQLITE_OK;
  };
  sqlite3_wal_hook(sql_.handle(), on_commit, &wal_used_);
  sql_.run_script("PRAGMA cache_size = -4096");
  sql_.format(newest_format);
  // A backup tool may have made a copy that has no WAL.
  if (file_size_ > page_bytes) sql_.run_script("PRAGMA journal_mode = WAL");
  fit_into(0);
}

void WalDatabase::create(const std::function<void()>& fill) {
  // There is nothing to lose yet, so one sync does for the first page, which the WAL is useless without.
  sql_.run_script("PRAGMA synchronous = OFF");
  if (wal_size_ == 0) {
    sql_.run_script("PRAGMA journal_mode = MEMORY; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL");
    sync_data(file_, sql_.path());
  }
  transact(fill);
  sql_.run_script("PRAGMA synchronous = FULL");
}

void WalDatabase::check_structure() {
  auto rows = sql_.query("PRAGMA quick_check(1)");
  const std::string_view verdict = rows.next() ? rows.bytes(0) : "it cannot be checked";
  // The verdict's first line is only a heading.
  if (verdict != "ok") sql_.throw_damaged(verdict.substr(verdict.rfind('\n') + 1));
}

void WalDatabase::commit(const std::function<void()>& change) {
  if (wal_used_ >= wal_budget_ || has_grown_much()) checkpoint();
  transact(change);
}

// With room known to be there, it needs no BEGIN, no COMMIT and no look at the size in between.
void WalDatabase::commit_small_row(const std::function<void()>& insert) {
  const bool has_slack = used_ > 0 && used_ + slack_bytes <= file_size_;
  if (!has_slack || wal_used_ >= wal_budget_) return commit(insert);
  const std::uint64_t before = wal_used_;
  insert();
  note_commit();
  // Taking another page also changes the first page.
  if (wal_used_ == before + frame_bytes) return;
  free_ = sql_.number("PRAGMA freelist_count") * page_bytes;
  used_ = sql_.number("PRAGMA page_count") * page_bytes - free_;
}

void WalDatabase::transact(const std::function<void()>& change) {
  try {
    sql_.run("BEGIN");
    change();
    const std::uint64_t size = sql_.number("PRAGMA page_count") * page_bytes;
    const std::uint64_t free = sql_.number("PRAGMA freelist_count") * page_bytes;
    allocate(cramped_ ? size : std::max(size, size - free + slack_bytes));
    sql_.run("COMMIT");
    used_ = size - free;
    free_ = free;
  } catch (...) {
    sql_.roll_back();
    throw;
  }
  note_commit();
}

void WalDatabase::note_commit() {
  wal_size_ = std::max(wal_size_, wal_used_);
  ++commits_;
  ++commits_in_wal_;
}

void WalDatabase::allocate(std::uint64_t bytes) {
  if (bytes <= file_size_) return;
  const std::uint64_t size = (bytes + step_bytes - 1) / step_bytes * step_bytes;
  const int cause =
      ::posix_fallocate(file_.get(), static_cast<off_t>(file_size_), static_cast<off_t>(size - file_size_));
  if (cause != 0) {
    const bool full = cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
    throw Error(full ? ErrorCode::full : ErrorCode::system,
                fmt::format("Cannot write to {}: {}. {}", sql_.path().string(), std::generic_category().message(cause),
                            full ? "Make room, then try again." : "Check its disk."));
  }
  file_size_ = size;
}

void WalDatabase::sync() {
  if (size_of(wal_path_) > 0) sync_data(os::open_file(wal_path_, O_WRONLY), wal_path_);
}

void WalDatabase::fit_into(std::uint64_t room) {
  cramped_ = room == 0;
  wal_budget_ = std::clamp(room / 8, least_wal_budget, most_wal_budget);
  sql_.run_script(fmt::format("PRAGMA journal_size_limit = {}", wal_budget_ + wal_budget_ / 4));
}

void WalDatabase::merge_on_close(bool merge) {
  sqlite3_db_config(sql_.handle(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, merge ? 0 : 1, nullptr);
}

void WalDatabase::checkpoint() {
  sql_.run("PRAGMA wal_checkpoint");
  file_size_ = size_of(sql_.path());
  wal_used_ = 0;
  commits_in_wal_ = 0;
  most_used_ = std::max(most_used_, used_);
  // The first commit after a checkpoint pays for an extra sync and for cutting the WAL to size. Let it be this one.
  transact([&] { sql_.run("PRAGMA application_id = 0x74626167"); });
  wal_size_ = size_of(wal_path_);
}

std::uint64_t WalDatabase::idle_wal_budget() const { return std::min(wal_budget_ / 2, most_idle_wal_budget); }

// Only past its highest size so far: a journal that is trimmed and filled again writes its pages over in the WAL.
bool WalDatabase::has_grown_much() const {
  const bool is_bulk = wal_used_ > commits_in_wal_ * bulk_commit_bytes;
  return used_ >= most_used_ + (is_bulk ? most_bulk_growth_in_wal : most_growth_in_wal);
}

bool WalDatabase::should_checkpoint() const {
  const bool commits_are_small = wal_used_ <= commits_in_wal_ * small_commit_bytes;
  return wal_used_ >= (commits_are_small ? idle_wal_budget() : wal_budget_ - wal_budget_ / 8);
}

bool WalDatabase::should_prewrite() const {
  return !cramped_ && commits_ >= commits_before_prewrite && wal_size_ < idle_wal_budget() + step_bytes;
}

bool WalDatabase::should_shrink() const { return free_ > (cramped_ ? step_bytes : spare_bytes + 2 * used_); }

void WalDatabase::tidy() {
  if (should_checkpoint()) {
    checkpoint();
  } else if (should_prewrite()) {
    prewrite();
  } else if (should_shrink()) {
    transact([&] { sql_.run(fmt::format("PRAGMA incremental_vacuum({})", step_bytes / page_bytes)); });
    if (!should_shrink()) checkpoint();  // Only that makes the file shorter.
  }
}

// Syncing a file that has grown also commits the file system's own journal, which is slower.
void WalDatabase::prewrite() {
  const os::Fd wal = os::open_file(wal_path_, O_WRONLY | O_APPEND);
  os::write_all(wal.get(), std::string(step_bytes, '\0'), wal_path_.native());
  sync_data(wal, wal_path_);
  wal_size_ = size_of(wal_path_);
}

}  // namespace taskbag::journal
