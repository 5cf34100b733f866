#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "workflow/graph.h"

namespace taskbag::workflow {

// WfFormat 1.0 to 1.5, by the keys that are present. `text` is the content of `file`, and is used up.
// Nothing, and `text` stays, if it is a YAML workflow, which may start with a brace too.
std::optional<Graph> read_wfformat(const std::filesystem::path& file, std::string& text);

}  // namespace taskbag::workflow
