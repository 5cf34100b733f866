#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace taskbag::cli {

// Maps values to pixels, and finds round ones to label.
struct Axis {
  enum class Unit : std::uint8_t { millis, money };
  struct Tick {
    double pixel = 0;
    std::string label;
  };

  double pixel(double value) const;
  std::vector<Tick> ticks(double least_gap) const;
  // Leaves room around the values, and turns logarithmic if they span a wide range.
  Axis padded() const;

  Unit unit = Unit::millis;
  double low = 0, high = 1;  // Values.
  double from = 0, to = 1;   // Their pixels.
  bool is_logarithmic = false;
};

}  // namespace taskbag::cli
