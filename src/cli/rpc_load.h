#pragma once

#include "cli/command.h"

namespace taskbag::cli {

// `taskbag bench rpc`: echoes through a typed proxy, the broker and a server in this process, and checks each answer.
Exit measure_calls(const Arguments& arguments, Console& console);

}  // namespace taskbag::cli
