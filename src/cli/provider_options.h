#pragma once

#include "cli/command.h"
#include "fleet/provider.h"

// How `fleet add` and a plan that runs are told where their machines come from.
namespace taskbag::cli {

// --start, --stop, --list, --command-timeout, --worker-program, --worker-access and --worker-arg.
std::vector<Option> provider_options();
// `kind` is "local", "command" or "slurm". Throws `bad_input` if the options do not suit it, or if its workers could
// not reach the bag and this is no dry run.
fleet::Source chosen_source(const Arguments& arguments, const std::string& kind);

}  // namespace taskbag::cli
