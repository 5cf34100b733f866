#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "os/hash.h"

namespace taskbag::journal {

static_assert(std::endian::native == std::endian::little, "Stored checksums are of little-endian numbers");

template <class... Numbers>
std::uint64_t checksum(Numbers... numbers) {
  const std::array words{static_cast<std::uint64_t>(numbers)...};
  const auto bytes = std::bit_cast<std::array<char, sizeof words>>(words);
  return os::hash({bytes.data(), bytes.size()});
}

}  // namespace taskbag::journal
