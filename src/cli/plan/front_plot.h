#pragma once

#include <span>
#include <string>

#include "planner/plan.h"

namespace taskbag::cli {

// SVG of money against time, with unfairness as shade. Each point links to "#plan-N". There must be a plan.
std::string front_plot(std::span<const planner::Schedule> plans);

}  // namespace taskbag::cli
