#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "taskbag/units.h"

namespace taskbag::bag {

// How long a task waits for its next attempt, after that many earlier retries.
constexpr Duration backoff(std::uint32_t retries) {
  return std::min<Duration>(std::chrono::milliseconds(250) * (1U << std::min(retries, 16U)), std::chrono::minutes(5));
}

}  // namespace taskbag::bag
