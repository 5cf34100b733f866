#pragma once

#include <string_view>

#include "bag/resources.h"
#include "cli/arguments.h"

namespace taskbag::cli {

// Sets what --cores, --memory, --gpus and --resource say.
void read_resources(const Arguments& arguments, bag::Resources& resources);

// What this machine has, with --slots and --provide in place of what they name.
bag::Resources offered_resources(const Arguments& arguments);

}  // namespace taskbag::cli
