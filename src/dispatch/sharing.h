#pragma once

#include <cstdint>

namespace taskbag::dispatch {

// Which job of the highest priority gets a slot that comes free.
enum class Sharing : std::uint8_t {
  fair,   // The one whose projected slowdown is largest or, without estimates, that has had the least slot time.
  equal,  // The one that holds the fewest cores.
  fifo,   // The oldest.
};

}  // namespace taskbag::dispatch
