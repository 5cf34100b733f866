#pragma once

#include <string>
#include <string_view>

#include "planner/problem.h"

namespace taskbag::planner {

// Files give prices by the hour, whatever the quantum.
inline constexpr double millis_per_hour = 3'600'000;

// `text` is YAML or JSON, and `file` is what errors call it. Types of which none is available are left out.
Market parse_machines(std::string_view text, const std::string& file);

// The text of the built-in machines file.
std::string_view example_machines();

}  // namespace taskbag::planner
