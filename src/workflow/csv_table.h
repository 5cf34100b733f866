#pragma once

#include <span>
#include <string>

#include "workflow/table.h"

namespace taskbag::workflow {

// Reads and checks a whole table, as people save one. `mentioned` are the names in the command's placeholders, with ""
// for `{}`: they tell which character separates the cells, and which row is the header.
Table csv_table(const std::string& path, std::span<const std::string> mentioned);

}  // namespace taskbag::workflow
