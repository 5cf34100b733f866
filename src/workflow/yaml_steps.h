#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "workflow/graph.h"
#include "workflow/yaml_tree.h"

namespace taskbag::workflow {

// An entry of a step's inputs or outputs.
struct PathPattern {
  pb::Template::Word word;
  std::size_t line = 0;
  bool is_output = false;
  std::vector<std::uint32_t> spread;  // The parameters that it names and the step does not fan out over.
};

// What a step says beyond its recipe.
struct StepOutline {
  std::vector<PathPattern> paths;
  std::vector<std::uint32_t> after;  // Indexes of steps.
  std::optional<double> runtime;
};

// Checks a document of taskbag's own format. Adds its parameters and a recipe for each step to the graph, and returns
// the steps in the same order.
std::vector<StepOutline> read_steps(const std::string& file, const YamlNode& root, Graph& graph);

// What stands under "webhook:".
pb::HttpCall read_webhook(const std::string& file, const YamlNode& webhook);

}  // namespace taskbag::workflow
