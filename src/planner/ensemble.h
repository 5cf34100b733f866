#pragma once

#include <string>

#include "planner/problem.h"
#include "workflow/graph.h"

// From the workflows that users write to those that the planner takes.
namespace taskbag::planner {

// How a file's numbers are taken. By default, as they stand.
struct Conversion {
  double time_factor = 1;
  double size_factor = 1;
  bool truncates = false;   // Else runtimes are rounded to the nearest millisecond.
  bool keeps_needs = true;  // Else each task takes one core and no memory.
};

// Reads sub-workflows as their tasks. Throws `bad_input` if a runtime is missing, and names the steps.
Workflow to_workflow(const workflow::Graph& graph, std::string name, const Conversion& conversion = {});

}  // namespace taskbag::planner
