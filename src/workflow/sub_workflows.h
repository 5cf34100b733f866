#pragma once

#include "workflow/graph.h"

namespace taskbag::workflow {

bool has_sub_workflows(const Graph& graph);

// Puts the tasks of each sub-workflow in the place of its node, with ids such as "node/task".
Graph flatten(const Graph& graph);

}  // namespace taskbag::workflow
