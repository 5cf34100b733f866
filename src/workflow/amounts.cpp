#include "workflow/amounts.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "os/text.h"
#include "workflow/spelling.h"

namespace taskbag::workflow {

double parse_number(std::string_view text, std::string_view what) {
  const std::string_view digits = trim(text);
  double number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  if (error != std::errc() || end != digits.end() || !std::isfinite(number)) {
    refuse(R"({} is "{:.80}", which is not a number. Write one such as 12 or 0.5.)", what, text);
  }
  return number;
}

std::uint64_t whole(double number, double most) {
  return static_cast<std::uint64_t>(std::ceil(std::clamp(number, 0.0, most)));
}

double Amounts::runtime(double seconds) {
  constexpr double longest = 1e15;  // So that sums stay finite.
  if (seconds < 0) ++negative_runtimes_;
  return std::clamp(seconds, 0.0, longest);
}

std::uint64_t Amounts::size(double bytes) {
  if (bytes < 0) ++negative_sizes_;
  return whole(bytes, 1e18);
}

void Amounts::warn(Graph& graph) const {
  if (negative_runtimes_ + negative_sizes_ == 0) return;
  graph.warnings.push_back(fmt::format("{} has {} and {}, which count as zero.", graph.name,
                                       os::counted(negative_runtimes_, "negative runtime"),
                                       os::counted(negative_sizes_, "negative size")));
}

}  // namespace taskbag::workflow
