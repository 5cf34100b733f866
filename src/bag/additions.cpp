#include "bag/additions.h"

namespace taskbag::bag {

void Additions::add(pb::Tasks part) {
  Waiting& waiting = waiting_[part.added_by()];
  waiting.count += part.count();
  count_ += part.count();
  bytes_ += part.ByteSizeLong();
  waiting.parts.push_back(std::move(part));
}

Additions::Waiting Additions::take(TaskIndex adder) {
  auto entry = waiting_.extract(adder);
  if (!entry) return {};
  count_ -= entry.mapped().count;
  for (const pb::Tasks& part : entry.mapped().parts) bytes_ -= part.ByteSizeLong();
  return std::move(entry.mapped());
}

const Additions::Waiting& Additions::of(TaskIndex adder) const {
  static const Waiting none;
  const auto found = waiting_.find(adder);
  return found == waiting_.end() ? none : found->second;
}

void Additions::save(JobId job, Snapshot& snapshot) const {
  for (const auto& [adder, waiting] : waiting_) {
    for (const pb::Tasks& part : waiting.parts) {
      pb::Piece piece;
      piece.set_job_id(number(job));
      *piece.mutable_proposed_tasks() = part;
      add_piece(snapshot, std::move(piece));
    }
  }
}

}  // namespace taskbag::bag
