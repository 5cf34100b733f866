#pragma once

#include <memory>

#include "proto/journal.pb.h"

// The bag trusts what it is given. A checksum shows that stored bytes are as they were written, but not that a taskbag
// wrote them. These checks come between the two, and throw `bad_input`.
namespace taskbag::bag {

class Bag;

// Of the pieces of one snapshot or backup, in their order.
class SnapshotAudit {
 public:
  // `deep` also decodes each step and result, which would slow a restart.
  enum class Depth : bool { shallow, deep };

  SnapshotAudit() : SnapshotAudit(Depth::shallow) {}
  explicit SnapshotAudit(Depth depth);

  void check(const pb::Piece& piece);
  // A backup goes on with its archived jobs: the pieces of each, and then its summary.
  void check_archived(const pb::Piece& piece);
  void check_archived(const pb::JobSummary& summary);
  // Nothing is half in.
  void check_end();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Of the records of a journal, each before it is applied. Bag::apply() itself notices one that is merely out of turn.
class JournalAudit {
 public:
  void check(const Bag& bag, const pb::Record& record);

 private:
  SnapshotAudit backup_;
};

}  // namespace taskbag::bag
