#pragma once

#include <vector>

#include "cli/command.h"
#include "server/server.h"

// `taskbag server` as one of the nodes of a cluster.
namespace taskbag::cli {

std::vector<Option> node_options();

// Whether the options or the directory call for a node. It refuses a node's options where they do not.
bool is_node(const Arguments& arguments);
Exit run_node(const Arguments& arguments, Console& console, const server::Options& options);

}  // namespace taskbag::cli
