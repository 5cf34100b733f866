#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "journal/sqlite_journal.h"

namespace taskbag::journal {

using Strings = std::vector<std::string>;

// Uses a journal as a server does: opens it, reads it and takes over.
struct Writer {
  explicit Writer(const std::filesystem::path& directory) : journal(open_sqlite_journal(directory)) {
    journal->read([&](std::string_view chunk) { chunks.emplace_back(chunk); },
                  [&](std::string_view batch) { batches.emplace_back(batch); });
    position = journal->take_over();
  }

  void append(std::string_view batch) {
    journal->append({position.epoch, position.sequence + 1}, batch);
    ++position.sequence;
  }

  void snapshot(const Strings& parts) const {
    for (std::uint32_t index = 0; index < parts.size(); ++index) {
      journal->snapshot(position, index, parts[index], index + 1 == parts.size());
    }
  }

  void tidy_up() const {
    while (journal->untidy()) journal->tidy();
  }

  std::unique_ptr<Journal> journal;
  Position position;
  // What it found at the start.
  Strings chunks;
  Strings batches;
};

// Copying the files of an open journal gives what kill -9 would leave.
inline void copy_files(const std::filesystem::path& from, const std::filesystem::path& to) {
  std::filesystem::remove_all(to);
  std::filesystem::create_directory(to);
  for (const char* name : {"journal.db", "journal.db-wal", "journal.mark"}) {
    if (std::filesystem::exists(from / name)) std::filesystem::copy_file(from / name, to / name);
  }
}

}  // namespace taskbag::journal
