#include "journal/chain.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "journal/checksum.h"
#include "taskbag/ids.h"
#include "taskbag/units.h"

namespace taskbag::journal {
namespace {

// A little over 1 MiB, so that a string that was cut once it passed that size is still one row.
constexpr std::size_t row_bytes = 1 * MiB + 64 * KiB;

Link follow(const Link& previous, Position position, bool continued, std::string_view data) {
  const std::uint64_t id = previous.id + 1;
  const std::uint64_t seed = checksum(previous.checksum, id, number(position.epoch), position.sequence, continued);
  return {id, position, os::hash(data, seed)};
}

Link link_in(const os::Database::Query& row) {
  return {row.number(0), {Epoch{row.number(1)}, row.number(2)}, row.number(3)};
}

}  // namespace

Chain::Chain(os::Database& sql, std::string table)
    : sql_(sql), table_(std::move(table)), insert_(fmt::format("INSERT INTO {} VALUES (?, ?, ?, ?, ?, ?)", table_)) {}

void Chain::create() {
  sql_.run_script(
      fmt::format("CREATE TABLE {} (id INTEGER PRIMARY KEY, epoch, sequence, checksum, continued, data)", table_));
}

Link Chain::append(Link after, Position position, std::string_view bytes) {
  for (bool continued = true; continued;) {
    const std::string_view data = bytes.substr(0, row_bytes);
    bytes.remove_prefix(data.size());
    continued = !bytes.empty();
    after = follow(after, position, continued, data);
    sql_.run(insert_, after.id, number(position.epoch), position.sequence, after.checksum, continued ? 1U : 0U, data);
  }
  return after;
}

void Chain::read(Link after, const Link& last, const Journal::Visitor& visit) {
  auto rows = sql_.query(
      fmt::format("SELECT id, epoch, sequence, checksum, continued, data FROM {} WHERE id > ? AND id <= ?", table_),
      after.id, last.id);
  std::string joined;
  while (rows.next()) {
    const Link stored = link_in(rows);
    const bool continued = rows.number(4) != 0;
    const std::string_view data = rows.bytes(5);
    after = follow(after, stored.position, continued, data);
    if (stored.id != after.id || stored.checksum != after.checksum) {
      sql_.throw_damaged(fmt::format("row {} of its {} is missing or fails its checksum", after.id, table_));
    }
    if (continued || !joined.empty()) joined.append(data);
    if (continued) continue;
    visit(joined.empty() ? data : joined);
    joined.clear();
  }
  if (after.id != last.id || after.checksum != last.checksum || !joined.empty()) {
    sql_.throw_damaged(fmt::format("its {} break off after row {}", table_, after.id));
  }
}

Link Chain::last_up_to(Sequence sequence) {
  auto rows = sql_.query(
      fmt::format("SELECT id, epoch, sequence, checksum FROM {} WHERE sequence <= ? ORDER BY id DESC LIMIT 1", table_),
      sequence);
  return rows.next() ? link_in(rows) : Link{};
}

Link Chain::last() {
  auto rows = sql_.query(fmt::format("SELECT id, epoch, sequence, checksum FROM {} ORDER BY id DESC LIMIT 1", table_));
  return rows.next() ? link_in(rows) : Link{};
}

std::uint64_t Chain::trim(std::uint64_t after, std::uint64_t before, std::uint64_t budget) {
  std::uint64_t last = after;
  for (auto rows =
           sql_.query(fmt::format("SELECT id, length(data) FROM {} WHERE id > ? AND id < ?", table_), after, before);
       budget > 0 && rows.next();) {
    last = rows.number(0);
    budget -= std::min(budget, weight(rows.number(1)));
  }
  if (last != after) sql_.run(fmt::format("DELETE FROM {} WHERE id > ? AND id <= ?", table_), after, last);
  return budget;
}

}  // namespace taskbag::journal
