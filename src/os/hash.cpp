#include "os/hash.h"

#include <xxhash.h>

#include <bit>
#include <new>

namespace taskbag::os {

std::uint64_t hash(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

Digester::Digester() : state_(XXH3_createState(), [](XXH3_state_t* state) { XXH3_freeState(state); }) {
  if (!state_) throw std::bad_alloc();
  XXH3_128bits_reset(state_.get());
}

void Digester::add(std::string_view bytes) { XXH3_128bits_update(state_.get(), bytes.data(), bytes.size()); }

Digest Digester::digest() const {
  XXH128_canonical_t bytes{};
  XXH128_canonicalFromHash(&bytes, XXH3_128bits_digest(state_.get()));
  return std::bit_cast<Digest>(bytes);
}

}  // namespace taskbag::os
