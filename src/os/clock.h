#pragma once

#include <chrono>

#include "taskbag/units.h"

namespace taskbag::os {

// The wall clock, for what is stored or shown.
inline Time now() { return std::chrono::time_point_cast<Duration>(std::chrono::system_clock::now()); }

// A clock that is never set, for timeouts. Only differences between its readings mean anything.
inline Duration uptime() {
  return std::chrono::duration_cast<Duration>(std::chrono::steady_clock::now().time_since_epoch());
}

}  // namespace taskbag::os
