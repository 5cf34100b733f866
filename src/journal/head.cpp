#include "journal/head.h"

#include "journal/checksum.h"
#include "taskbag/ids.h"

namespace taskbag::journal {
namespace {

std::uint64_t checksum_of(const Head& head) {
  return checksum(number(head.epoch), head.before_snapshot.id, head.snapshot_end.id, head.snapshot_end.checksum,
                  head.replaced.id, head.replaced.position.sequence, head.replaced.checksum);
}

}  // namespace

void Head::create(os::Database& sql) {
  sql.run_script(
      "CREATE TABLE head (id INTEGER PRIMARY KEY, epoch, before_snapshot, last_chunk, chunk_checksum,"
      " replaced_entry, replaced_sequence, entry_checksum, checksum)");
  Head{}.save(sql);
}

Head Head::load(os::Database& sql) {
  auto row = sql.query("SELECT * FROM head");
  if (!row.next()) sql.throw_damaged("its head is missing");
  const Head head{
      .epoch = Epoch{row.number(1)},
      .before_snapshot = {.id = row.number(2)},
      .snapshot_end = {.id = row.number(3), .checksum = row.number(4)},
      .replaced = {.id = row.number(5), .position = {.sequence = row.number(6)}, .checksum = row.number(7)},
  };
  if (row.number(8) != checksum_of(head)) sql.throw_damaged("its head fails its checksum");
  return head;
}

void Head::save(os::Database& sql) const {
  sql.run("REPLACE INTO head VALUES (1, ?, ?, ?, ?, ?, ?, ?, ?)", number(epoch), before_snapshot.id, snapshot_end.id,
          snapshot_end.checksum, replaced.id, replaced.position.sequence, replaced.checksum, checksum_of(*this));
}

}  // namespace taskbag::journal
