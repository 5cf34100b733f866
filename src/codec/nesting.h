#pragma once

#include <cstddef>

namespace taskbag::codec {

inline constexpr std::size_t deepest_value = 256;

}  // namespace taskbag::codec
