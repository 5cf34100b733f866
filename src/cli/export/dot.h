#pragma once

#include <string>

#include "workflow/graph.h"

namespace taskbag::cli {

// The graph in Graphviz's language. A sub-workflow is one node.
std::string dot_drawing(const workflow::Graph& graph);

}  // namespace taskbag::cli
