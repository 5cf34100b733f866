#include "os/sqlite.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sqlite3.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "os/file.h"
#include "taskbag/error.h"

namespace taskbag::os {

void Database::Release::operator()(sqlite3* connection) const { sqlite3_close(connection); }
void Database::Release::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

Database::Query::~Query() {
  if (!statement_) return;
  sqlite3_reset(statement_.get());
  *home_ = std::move(statement_);
}

bool Database::Query::next() {
  errno = 0;
  const int status = sqlite3_step(statement_.get());
  if (status != SQLITE_ROW && status != SQLITE_DONE) database_->fail(status);
  return status == SQLITE_ROW;
}

std::uint64_t Database::Query::number(int column) const {
  return static_cast<std::uint64_t>(sqlite3_column_int64(statement_.get(), column));
}

std::string_view Database::Query::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  return {data, static_cast<std::size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

void Database::Query::bind(int index, std::uint64_t value) {
  const int status = sqlite3_bind_int64(statement_.get(), index, static_cast<sqlite3_int64>(value));
  if (status != SQLITE_OK) database_->fail(status);
}

void Database::Query::bind(int index, std::string_view value) {
  // A null pointer would bind NULL.
  const int status = value.empty()
                         ? sqlite3_bind_zeroblob(statement_.get(), index, 0)
                         : sqlite3_bind_blob64(statement_.get(), index, value.data(), value.size(), SQLITE_STATIC);
  if (status != SQLITE_OK) database_->fail(status);
}

Database::Database(std::filesystem::path path, std::string if_damaged)
    : path_(std::move(path)), if_damaged_(std::move(if_damaged)) {
  // SQLite gives its side files the mode of this one. Closing a file that is in use would drop the process's lock.
  if (std::error_code ignored; !std::filesystem::exists(path_, ignored)) open_file(path_, O_RDWR | O_CREAT);

  sqlite3* connection = nullptr;
  // An absolute name cannot be mistaken for a "file:" URI.
  const int status = sqlite3_open_v2(std::filesystem::absolute(path_).c_str(), &connection,
                                     SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(connection);
  if (status != SQLITE_OK) fail(status);
  sqlite3_extended_result_codes(connection, 1);
  // Closing changes nothing unless the owner asks for it, so a damaged file stays as it was found.
  sqlite3_db_config(connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  run_script(
      "PRAGMA page_size = 4096; PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL;"
      "PRAGMA secure_delete = OFF; PRAGMA temp_store = MEMORY; PRAGMA cell_size_check = ON");
}

void Database::run_script(const std::string& sql) {
  errno = 0;
  const int status = sqlite3_exec(handle(), sql.c_str(), nullptr, nullptr, nullptr);
  if (status != SQLITE_OK) fail(status);
}

bool Database::in_transaction() const { return sqlite3_get_autocommit(handle()) == 0; }

void Database::roll_back() noexcept {
  if (in_transaction()) sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
}

std::uint64_t Database::format(std::uint64_t newest_known) {
  const std::uint64_t found = number("PRAGMA user_version");
  if (found <= newest_known) return found;
  throw Error(ErrorCode::system,
              fmt::format("{} has format {}, and this taskbag reads formats up to {}. Use a newer taskbag.",
                          path_.string(), found, newest_known));
}

void Database::throw_damaged(std::string_view how) const {
  throw Error(ErrorCode::system, fmt::format("{} is damaged: {}. {}", path_.string(), how, if_damaged_));
}

Database::Prepared& Database::prepare(std::string_view sql) {
  auto place = prepared_.find(sql);
  if (place == prepared_.end()) place = prepared_.emplace(sql, nullptr).first;
  if (!place->second) {
    sqlite3_stmt* statement = nullptr;
    errno = 0;
    const int status = sqlite3_prepare_v2(handle(), place->first.c_str(), -1, &statement, nullptr);
    if (status != SQLITE_OK) fail(status);
    place->second.reset(statement);
  }
  return place->second;
}

void Database::fail(int status) const {
  // sqlite3_system_errno() misses a failed commit, and SQLite takes a quota or a file size limit for an I/O error.
  const int cause = status == SQLITE_FULL ? ENOSPC : errno;
  const int kind = status & 0xff;
  // A sync that fails for lack of room is not among these, since its outcome is unknown.
  const bool unwritten = kind == SQLITE_FULL || kind == SQLITE_CANTOPEN || status == SQLITE_IOERR_WRITE;
  if (unwritten && (cause == ENOSPC || cause == EDQUOT || cause == EFBIG)) {
    throw Error(ErrorCode::full, fmt::format("Cannot write to {}: {}. Make room, then try again.", path_.string(),
                                             std::generic_category().message(cause)));
  }
  const std::string message = sqlite3_errmsg(handle());
  switch (kind) {
    case SQLITE_BUSY:
      throw Error(ErrorCode::conflict,
                  fmt::format("{} is in use by another program. Stop that first.", path_.string()));
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
    case SQLITE_CONSTRAINT:
    case SQLITE_ERROR:  // The statements are fixed, so it is the tables that are not as they should be.
      throw_damaged(message);
    default:
      throw Error(ErrorCode::system,
                  fmt::format("Cannot use {}: {}. Check the file, its permissions and its disk.", path_.string(),
                              cause == 0 ? message : message + ": " + std::generic_category().message(cause)));
  }
}

}  // namespace taskbag::os
