#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "journal/journal.h"
#include "os/sqlite.h"

namespace taskbag::journal {

// A place in a chain: just after the row `id`.
struct Link {
  std::uint64_t id = 0;
  Position position;
  std::uint64_t checksum = 0;
};

// A table of byte strings, each cut into rows of about 1 MB at most. A row's checksum covers the one before it, so
// damaged, missing and misplaced rows all show. The caller provides transactions.
class Chain {
 public:
  Chain(os::Database& sql, std::string table);

  void create();
  Link append(Link after, Position position, std::string_view bytes);
  // Visits the strings between two links, and throws unless the rows lead from the one to the other.
  void read(Link after, const Link& last, const Journal::Visitor& visit);

  // The last row whose sequence is at most this, or a link with id 0. It searches from the end.
  Link last_up_to(Sequence sequence);
  Link last();

  // Deletes the oldest rows with ids strictly between the two, until they weigh `budget`. Returns what is left of it.
  std::uint64_t trim(std::uint64_t after, std::uint64_t before, std::uint64_t budget);
  // About what a string takes on disk.
  static std::uint64_t weight(std::uint64_t bytes) { return bytes + 32; }

 private:
  os::Database& sql_;
  std::string table_;
  std::string insert_;
};

}  // namespace taskbag::journal
