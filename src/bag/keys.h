#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <unordered_map>
#include <vector>

#include "bag/snapshot.h"
#include "taskbag/limits.h"
#include "taskbag/units.h"

namespace taskbag::bag {

// The answers to writes that came with an idempotency key. Unlike receipts, they hold for any client.
class Keys {
 public:
  struct Entry {
    std::uint64_t high = 0;
    std::uint64_t low = 0;
    std::uint64_t body = 0;
    std::uint64_t answer = 0;
    Time time{};
  };

  explicit Keys(std::size_t most = limits::keys) : most_(most) {}

  // The oldest key makes room, if need be.
  void add(const Entry& entry);
  void advance(Time now);

  // Null if there is none, or it has expired by `now`.
  const Entry* find(std::uint64_t high, std::uint64_t low, Time now) const;
  std::size_t size() const { return end_ - first_; }

  void save(Snapshot& snapshot) const;
  void restore(const pb::Piece::Keys& image);

 private:
  static constexpr std::size_t page_entries = 4096;
  using Pages = std::deque<std::shared_ptr<std::vector<Entry>>>;

  const Entry& at(std::uint64_t serial) const;
  void drop_oldest();

  std::size_t most_;
  Pages pages_;
  std::uint64_t first_ = 0;  // Entries have serial numbers, in the order in which they came.
  std::uint64_t end_ = 0;
  std::unordered_map<std::uint64_t, std::uint64_t> serial_by_low_;
};

}  // namespace taskbag::bag
