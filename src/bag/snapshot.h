#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "proto/journal.pb.h"

namespace taskbag::bag {

// The state at one moment, to be encoded piece by piece while the bag moves on. Taking one is cheap: it shares the
// pages that hold the tasks, and the bag copies a page before it changes one that is shared.
using Snapshot = std::deque<std::function<void(pb::Piece&)>>;

template <class Page>
Page& unshared(std::shared_ptr<Page>& page) {
  if (page.use_count() > 1) page = std::make_shared<Page>(*page);
  return *page;
}

// For state that is small enough to be encoded at once.
inline void add_piece(Snapshot& snapshot, pb::Piece piece) {
  snapshot.emplace_back([piece = std::move(piece)](pb::Piece& out) { out = piece; });
}

}  // namespace taskbag::bag
