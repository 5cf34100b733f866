#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string_view>

struct XXH3_state_s;

namespace taskbag::os {

// XXH3. It finds accidents, not forgeries. Its values are stored, so the algorithm is part of the formats.
std::uint64_t hash(std::string_view bytes, std::uint64_t seed = 0);

using Digest = std::array<char, 16>;

// XXH3-128 of all that it is given, as `xxh128sum` would print it.
class Digester {
 public:
  Digester();
  void add(std::string_view bytes);
  Digest digest() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

}  // namespace taskbag::os
