#include "os/hash.h"

#include <xxhash.h>

namespace taskbag::os {

std::uint64_t hash(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace taskbag::os
