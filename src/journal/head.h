#pragma once

#include "journal/chain.h"
#include "journal/journal.h"
#include "os/sqlite.h"

namespace taskbag::journal {

// The one row that says which rows count. An append does not change it, and so mostly writes a single page.
struct Head {
  Epoch epoch{};
  // The published snapshot is the chunks between these. Before the first snapshot there are none.
  Link before_snapshot;
  Link snapshot_end;
  // The last entry that the snapshot stands for.
  Link replaced;

  static void create(os::Database& sql);
  static Head load(os::Database& sql);
  void save(os::Database& sql) const;
};

}  // namespace taskbag::journal
