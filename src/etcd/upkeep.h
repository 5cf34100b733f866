#pragma once

#include <cstdint>

#include "etcd/client.h"

namespace taskbag::etcd {

// Keeps etcd small, with no operator. The leader calls step() about once a second.
class Upkeep {
 public:
  explicit Upkeep(Place place) : client_(std::move(place)) {}

  // Compacts the history up to where it stood a step or more ago. False while the database is over half its quota,
  // since the other half is what a snapshot may need.
  bool step();

 private:
  Client client_;
  std::int64_t compacted_ = 0;
  std::int64_t seen_ = 0;
  std::int64_t size_ = 0;  // At the last compaction.
};

// Once over its quota, etcd refuses all writes until it has been compacted, defragmented and told so. This does that.
void reclaim_space(const Place& place);

}  // namespace taskbag::etcd
