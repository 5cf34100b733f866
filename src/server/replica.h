#pragma once

#include <cstdint>
#include <memory>

#include "bag/audit.h"
#include "bag/bag.h"
#include "journal/journal.h"

namespace taskbag::server {

// A bag as far as its journal has been read. A standby keeps one up to date, and a server starts from one.
struct Replica {
  // After a failure the bag may be half restored, and the replica must be dropped unless the journal was unreachable.
  void catch_up();
  void take_over() { position = journal->take_over(); }

  std::unique_ptr<journal::Journal> journal;
  bag::Bag bag;
  std::uint64_t bytes = 0;  // That it has read.
  journal::Position position;
  bag::SnapshotAudit snapshot_audit;
  bag::JournalAudit journal_audit;
};

}  // namespace taskbag::server
