#pragma once

#include <filesystem>
#include <string>

#include "workflow/graph.h"
#include "workflow/reader.h"

namespace taskbag::workflow {

// Pegasus DAX 2 and 3, with its text catalogs and sub-workflows. `text` is the content of `file`.
Graph read_dax(const std::filesystem::path& file, std::string text, const ReadOptions& options);

}  // namespace taskbag::workflow
