#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

struct sqlite3;
struct sqlite3_stmt;

namespace taskbag::os {

// One SQLite connection, which holds the file's lock until it is destroyed. One thread may use it at a time.
// Errors name the file. They are `full` if there was no room, `conflict` if the file is in use, and otherwise `system`.
class Database {
  struct Release {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };
  using Prepared = std::unique_ptr<sqlite3_stmt, Release>;

 public:
  // A statement under way. It borrows the database and the bytes bound to it.
  class Query {
   public:
    Query(Query&&) noexcept = default;
    Query& operator=(Query&&) = delete;
    ~Query();

    // Moves to the next row, if there is one.
    bool next();
    std::uint64_t number(int column) const;
    // Valid until next().
    std::string_view bytes(int column) const;

   private:
    friend Database;
    Query(const Database& database, Prepared& home) : database_(&database), home_(&home), statement_(std::move(home)) {}
    // SQLite's integers are signed, so numbers from 2^63 up are kept exactly but sort first.
    void bind(int index, std::uint64_t value);
    void bind(int index, std::string_view value);

    const Database* database_;
    Prepared* home_;  // Where the statement goes back to, for the next query with the same text.
    Prepared statement_;
  };

  // A file that this creates is private to the user. `if_damaged` is the next step that a report of damage gives.
  Database(std::filesystem::path path, std::string if_damaged);

  template <class... Values>
  Query query(std::string_view sql, const Values&... values) {
    Query started(*this, prepare(sql));
    [[maybe_unused]] int index = 0;
    (started.bind(++index, values), ...);
    return started;
  }

  template <class... Values>
  void run(std::string_view sql, const Values&... values) {
    for (Query rows = query(sql, values...); rows.next();) {
    }
  }

  // The first column of the first row, or 0.
  template <class... Values>
  std::uint64_t number(std::string_view sql, const Values&... values) {
    Query rows = query(sql, values...);
    return rows.next() ? rows.number(0) : 0;
  }

  // Runs statements that are not worth keeping prepared.
  void run_script(const std::string& sql);

  bool in_transaction() const;
  // Does nothing outside a transaction.
  void roll_back() noexcept;

  // The format that the file says it has, or 0 if it is new. Throws if that is above `newest_known`.
  std::uint64_t format(std::uint64_t newest_known);
  [[noreturn]] void throw_damaged(std::string_view how) const;

  const std::filesystem::path& path() const { return path_; }
  sqlite3* handle() const { return connection_.get(); }

 private:
  Prepared& prepare(std::string_view sql);
  [[noreturn]] void fail(int status) const;

  std::filesystem::path path_;
  std::string if_damaged_;
  std::unique_ptr<sqlite3, Release> connection_;
  std::map<std::string, Prepared, std::less<>> prepared_;
};

}  // namespace taskbag::os
