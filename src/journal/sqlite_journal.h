#pragma once

#include <filesystem>
#include <memory>

#include "journal/journal.h"

namespace taskbag::journal {

// Opens or creates the journal in `directory`, which exists. The caller keeps other processes out.
std::unique_ptr<Journal> open_sqlite_journal(const std::filesystem::path& directory);

}  // namespace taskbag::journal
