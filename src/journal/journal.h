#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace taskbag::journal {

// Raised by each writer that takes over. Writes under an older epoch are refused.
enum class Epoch : std::uint64_t {};
// Batches are numbered from 1, without gaps.
using Sequence = std::uint64_t;

struct Position {
  Epoch epoch{};
  Sequence sequence = 0;
};

// Durable, ordered batches of bytes, and a snapshot that stands for the older ones. One thread may use it at a time.
//
// Calls block, and throw taskbag::Error: `full` if nothing was written for lack of room, `conflict` if the position is
// fenced, and `system` for damage or an unknown outcome.
class Journal {
 public:
  using Visitor = std::function<void(std::string_view)>;

  virtual ~Journal() = default;

  // Gives the published snapshot's chunks, and then every batch after it. Of a journal that several servers share, a
  // further call gives the batches that are new, or throws `expired` if those are trimmed already.
  virtual void read(const Visitor& on_chunk, const Visitor& on_batch) = 0;
  // Follows read(). Fences off every earlier writer, and returns the new epoch with the last batch's number.
  virtual Position take_over() = 0;

  // Returns once the batch is durable. A batch of any size is stored whole or not at all.
  virtual void append(Position position, std::string_view batch) = 0;

  // Adds a chunk to the snapshot of the state after the batch at `position`, which is durable already. Index 0 abandons
  // an unfinished snapshot. The last chunk publishes it, durably, and what it replaces is then trimmed bit by bit.
  // A chunk that finds no room abandons the snapshot too.
  virtual void snapshot(Position position, std::uint32_t index, std::string_view chunk, bool last) = 0;
  // Whether there is upkeep to do, such as trimming. Writes do as much of it as they must to keep up.
  virtual bool untidy() const = 0;
  // Does one short step of it, so that the next write need not.
  virtual void tidy() = 0;

  // The journal keeps some room in reserve, and draws on it when the disk is full, so that work can still be finished
  // and removed. While this is false it is doing so, and new work should be refused.
  virtual bool has_reserve() const = 0;
  // Tries to set that room aside again.
  virtual void restore_reserve() = 0;
};

}  // namespace taskbag::journal
