#include "cli/plan/axis.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace taskbag::cli {

namespace {

// Rising.
std::vector<double> round_numbers(Axis::Unit unit) {
  std::vector<double> numbers;
  const auto add = [&](double scale, std::initializer_list<double> factors) {
    for (const double factor : factors) numbers.push_back(scale * factor);
  };
  const bool is_time = unit == Axis::Unit::millis;
  if (is_time) {
    add(1, {1, 2, 5, 10, 20, 50, 100, 200, 500});
    add(1000, {1, 2, 5, 10, 15, 30});
    add(60'000, {1, 2, 5, 10, 15, 30, 60, 120, 300});
  }
  for (int power = is_time ? 1 : -15; power < 20; ++power)
    add((is_time ? 3'600'000 : 1) * std::pow(10, power), {1, 2, 5});
  return numbers;
}

std::string label(Axis::Unit unit, double value) {
  if (unit == Axis::Unit::money || value == 0) return fmt::format("{:.8g}", value);
  const std::int64_t millis = std::llround(value);
  std::string text;
  if (millis >= 3'600'000) text += fmt::format("{}h", millis / 3'600'000);
  if (millis / 60'000 % 60 > 0) text += fmt::format("{}m", millis / 60'000 % 60);
  if (millis % 60'000 > 0) text += fmt::format("{:g}s", static_cast<double>(millis % 60'000) / 1000);
  return text;
}

}  // namespace

double Axis::pixel(double value) const {
  const double share = is_logarithmic ? std::log(value / low) / std::log(high / low) : (value - low) / (high - low);
  return from + (share * (to - from));
}

std::vector<Axis::Tick> Axis::ticks(double least_gap) const {
  const std::vector<double> numbers = round_numbers(unit);
  std::vector<Tick> ticks;
  if (is_logarithmic) {
    for (const double value : numbers) {
      if (value < low || value > high) continue;
      if (!ticks.empty() && std::abs(pixel(value) - ticks.back().pixel) < least_gap) continue;
      ticks.push_back({pixel(value), label(unit, value)});
    }
    return ticks;
  }
  const double step =
      *std::lower_bound(numbers.begin(), numbers.end() - 1, (high - low) * least_gap / std::abs(to - from));
  for (auto count = std::llround(std::ceil(low / step)); static_cast<double>(count) * step <= high; ++count) {
    const double value = static_cast<double>(count) * step;
    ticks.push_back({pixel(value), label(unit, value)});
  }
  return ticks;
}

Axis Axis::padded() const {
  constexpr double margin = 0.08;
  Axis wider = *this;
  wider.is_logarithmic = low > 0 && high > 6 * low;
  if (wider.is_logarithmic) {
    wider.low /= std::pow(high / low, margin);
    wider.high *= std::pow(high / low, margin);
  } else {
    const double room = high > 0 ? std::max(high - low, high / 100) * margin : 1;
    wider.low = std::max(low - room, 0.0);
    wider.high += room;
  }
  return wider;
}

}  // namespace taskbag::cli
