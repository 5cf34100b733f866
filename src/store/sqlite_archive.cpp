#include "store/sqlite_archive.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <string>
#include <system_error>
#include <utility>

#include "os/file.h"
#include "os/hash.h"
#include "os/sqlite.h"
#include "taskbag/error.h"

namespace taskbag::store {
namespace {

constexpr std::uint64_t format_version = 1;
constexpr std::uint64_t largest_number = std::numeric_limits<std::int64_t>::max();
// The rollback journal keeps this size, so that jobs can be removed on a full disk.
constexpr off_t rollback_bytes = 1 * MiB;

constexpr const char* schema =
    "CREATE TABLE jobs (id INTEGER PRIMARY KEY, name, forget_at, chunks, checksum, summary);"
    "CREATE INDEX jobs_by_name ON jobs (name);"
    "CREATE INDEX jobs_by_forget_at ON jobs (forget_at) WHERE forget_at != 0;"
    "CREATE TABLE chunks (job, part, checksum, data, UNIQUE (job, part));";

// `count` is a chunk's index, or for a summary the number of chunks.
std::uint64_t checksum(std::uint64_t job, std::uint64_t count, std::string_view bytes) {
  return os::hash(bytes, (job << 32U) + count);
}

}  // namespace

struct SqliteArchive::State {
  struct Job {
    pb::JobSummary summary;
    std::uint64_t chunks = 0;
  };

  std::filesystem::path path;
  std::unique_ptr<os::Database> database;
  bool has_tables = false;
  bool unsynced = false;
  bool freed_pages = false;

  os::Database& open() {
    if (database) return *database;
    auto opened = std::make_unique<os::Database>(
        path, "Restore it from a backup, or move it aside to go on without the finished jobs.");
    has_tables = opened->format(format_version) != 0;
    opened->run_script(fmt::format("PRAGMA journal_mode = PERSIST; PRAGMA journal_size_limit = {}", rollback_bytes));
    database = std::move(opened);
    return *database;
  }

  // Null if nothing was ever stored.
  os::Database* existing() {
    if (std::error_code error; !database && !std::filesystem::exists(path, error) && !error) return nullptr;
    open();
    return has_tables ? database.get() : nullptr;
  }

  void create_tables() {
    // Setting auto_vacuum writes the first page. That need not be durable before the tables are.
    database->run_script(
        fmt::format("PRAGMA synchronous = OFF; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA synchronous = FULL;"
                    "BEGIN; {} PRAGMA user_version = {}",
                    schema, format_version));
    has_tables = true;
    // Only a precaution, so it may fail.
    ::posix_fallocate(os::open_file(path.string() + "-journal", O_RDWR | O_CREAT).get(), 0, rollback_bytes);
  }

  void write(const std::function<void(os::Database&)>& change) {
    try {
      os::Database& sql = open();
      if (unsynced && !sql.in_transaction()) {
        throw Error(ErrorCode::system,
                    fmt::format("A failed read undid the latest writes to {}. Check its disk.", path.string()));
      }
      if (!has_tables) create_tables();
      if (!sql.in_transaction()) sql.run("BEGIN");
      unsynced = true;
      change(sql);
    } catch (...) {
      if (database) database->roll_back();
      unsynced = false;
      // The tables may have been part of what was undone.
      if (database) has_tables = database->format(format_version) != 0;
      throw;
    }
  }

  static void erase(os::Database& sql, JobId job) {
    sql.run("DELETE FROM jobs WHERE id = ?", number(job));
    sql.run("DELETE FROM chunks WHERE job = ?", number(job));
  }

  // Moving pages to the front takes room in the rollback journal, so on a full disk it goes in smaller steps.
  static void shrink(os::Database& sql) {
    std::uint64_t step = sql.number("PRAGMA freelist_count");
    for (std::uint64_t left = step; left > 0 && step > 0;) {
      try {
        sql.run_script(fmt::format("PRAGMA incremental_vacuum({})", step));
        left -= std::min(left, step);
      } catch (const Error& error) {
        if (error.code() != ErrorCode::full) throw;
        step /= 2;
      }
    }
  }

  template <class... Values>
  std::vector<Job> select(std::string_view clauses, const Values&... values) {
    std::vector<Job> jobs;
    os::Database* sql = existing();
    if (sql == nullptr) return jobs;
    auto rows = sql->query(fmt::format("SELECT id, chunks, checksum, summary FROM jobs {}", clauses), values...);
    while (rows.next()) {
      Job& job = jobs.emplace_back();
      job.chunks = rows.number(1);
      const std::string_view bytes = rows.bytes(3);
      if (rows.number(2) != checksum(rows.number(0), job.chunks, bytes) ||
          !job.summary.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
        sql->throw_damaged(fmt::format("the summary of job {} fails its checksum", rows.number(0)));
      }
    }
    return jobs;
  }

  static std::optional<pb::JobSummary> first(std::vector<Job> jobs) {
    if (jobs.empty()) return std::nullopt;
    return std::move(jobs.front().summary);
  }
};

SqliteArchive::SqliteArchive(const std::filesystem::path& directory) : state_(std::make_unique<State>()) {
  state_->path = directory / "archive.db";
}

SqliteArchive::~SqliteArchive() = default;

void SqliteArchive::add_chunk(JobId job, std::uint32_t index, std::string_view chunk) {
  state_->write([&](os::Database& sql) {
    if (index == 0) State::erase(sql, job);
    sql.run("REPLACE INTO chunks VALUES (?, ?, ?, ?)", number(job), index, checksum(number(job), index, chunk), chunk);
  });
}

void SqliteArchive::add_summary(const pb::JobSummary& summary) {
  pb::JobSummary stored = summary;
  stored.clear_notes();
  const std::string bytes = stored.SerializeAsString();
  state_->write([&](os::Database& sql) {
    const std::uint64_t chunks = sql.number("SELECT count(*) FROM chunks WHERE job = ?", summary.id());
    sql.run("REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?)", summary.id(), summary.name(),
            static_cast<std::uint64_t>(summary.forget_at()), chunks, checksum(summary.id(), chunks, bytes), bytes);
  });
}

void SqliteArchive::remove(JobId job) {
  if (state_->existing() == nullptr) return;
  state_->write([&](os::Database& sql) { State::erase(sql, job); });
  state_->freed_pages = true;
}

void SqliteArchive::sync() {
  if (!state_->unsynced) return;
  state_->write([](os::Database& sql) { sql.run("COMMIT"); });
  state_->unsynced = false;
  if (std::exchange(state_->freed_pages, false)) State::shrink(*state_->database);
}

std::optional<pb::JobSummary> SqliteArchive::find(JobId job) {
  return State::first(state_->select("WHERE id = ?", number(job)));
}

std::optional<pb::JobSummary> SqliteArchive::newest_named(std::string_view name) {
  return State::first(state_->select("WHERE name = ? ORDER BY id DESC LIMIT 1", name));
}

std::vector<pb::JobSummary> SqliteArchive::list(JobId before, std::size_t limit) {
  std::vector<pb::JobSummary> summaries;
  for (State::Job& job :
       state_->select("WHERE id < ? ORDER BY id DESC LIMIT ?", std::min(number(before), largest_number),
                      std::min<std::uint64_t>(limit, largest_number))) {
    summaries.push_back(std::move(job.summary));
  }
  return summaries;
}

std::optional<pb::JobSummary> SqliteArchive::next_to_forget() {
  return State::first(state_->select("WHERE forget_at != 0 ORDER BY forget_at LIMIT 1"));
}

void SqliteArchive::read(JobId job, const std::function<void(std::string_view chunk)>& on_chunk) {
  os::Database* sql = state_->existing();
  if (sql == nullptr) return;
  const std::vector<State::Job> found = state_->select("WHERE id = ?", number(job));
  std::uint64_t index = 0;
  for (auto rows = sql->query("SELECT checksum, data FROM chunks WHERE job = ? ORDER BY part", number(job));
       rows.next(); ++index) {
    const std::string_view chunk = rows.bytes(1);
    if (rows.number(0) != checksum(number(job), index, chunk)) {
      sql->throw_damaged(fmt::format("chunk {} of job {} is missing or fails its checksum", index, number(job)));
    }
    on_chunk(chunk);
  }
  if (!found.empty() && index < found.front().chunks) {
    sql->throw_damaged(fmt::format("chunk {} of job {} is missing", index, number(job)));
  }
}

}  // namespace taskbag::store
