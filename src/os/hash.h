#pragma once

#include <cstdint>
#include <string_view>

namespace taskbag::os {

// XXH3. It finds accidents, not forgeries. Its values are stored, so the algorithm is part of the formats.
std::uint64_t hash(std::string_view bytes, std::uint64_t seed = 0);

}  // namespace taskbag::os
