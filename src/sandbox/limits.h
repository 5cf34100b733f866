#pragma once

#include <cstddef>

#include "taskbag/units.h"

namespace taskbag::sandbox {

inline constexpr std::size_t block_bytes = 256 * KiB;
inline constexpr std::size_t window = 16;           // Requests of one connection that await their answers.
inline constexpr std::size_t lanes = 4;             // Connections of one worker, and so its transfers at a time.
inline constexpr std::size_t most_files = 100'000;  // A task's inputs, and its outputs.
inline constexpr int tries = 3;                     // For a file that arrives damaged.

}  // namespace taskbag::sandbox
