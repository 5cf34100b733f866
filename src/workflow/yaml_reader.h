#pragma once

#include <filesystem>

#include "workflow/graph.h"
#include "workflow/yaml_tree.h"

namespace taskbag::workflow {

// taskbag's own format, which docs/workflows.md describes. `root` is the content of `file`.
Graph read_yaml(const std::filesystem::path& file, const YamlNode& root);
// The same for tasks that run in `directory`. Here `file` is only a name for messages.
Graph read_yaml(const std::filesystem::path& file, const YamlNode& root, std::filesystem::path directory);

}  // namespace taskbag::workflow
