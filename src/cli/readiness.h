#pragma once

#include <string>

#include "cli/console.h"

namespace taskbag::cli {

// Says that a service is ready: to the user, and to systemd if that has started it with Type=notify.
void announce_ready(Console& console, const std::string& where);

}  // namespace taskbag::cli
