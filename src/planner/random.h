#pragma once

#include <cstddef>
#include <cstdint>
#include <random>

namespace taskbag::planner {

// The standard fixes what its engines give, and not what its distributions do. So plans rest on the engine alone.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t seed() { return engine_(); }
  // From 0 up to, and without, 1.
  double share() { return static_cast<double>(engine_() >> 11U) * 0x1p-53; }
  double between(double low, double high) { return low + (share() * (high - low)); }
  bool chance(double probability) { return share() < probability; }
  std::uint32_t below(std::size_t count) { return static_cast<std::uint32_t>(((engine_() >> 32U) * count) >> 32U); }

 private:
  std::mt19937_64 engine_;
};

}  // namespace taskbag::planner
