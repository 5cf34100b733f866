#pragma once

#include <filesystem>

#include "workflow/graph.h"
#include "workflow/yaml_tree.h"

namespace taskbag::workflow {

// taskbag's own format, which docs/workflows.md describes. `root` is the content of `file`.
Graph read_yaml(const std::filesystem::path& file, const YamlNode& root);

}  // namespace taskbag::workflow
