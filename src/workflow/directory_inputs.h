#pragma once

#include <map>
#include <vector>

#include "workflow/graph.h"

namespace taskbag::workflow {

// For each file that is a directory with outputs inside it, the tasks that write those.
std::map<std::uint32_t, std::vector<TaskIndex>> writers_inside(const Graph& graph);

// Makes the tasks that only read a directory wait for those that write inside it, unless the edges order them the other
// way. The edges must be settled, and are again afterwards.
void connect_directories(Graph& graph);

}  // namespace taskbag::workflow
