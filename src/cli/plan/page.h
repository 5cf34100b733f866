#pragma once

#include <cstddef>
#include <string>

#include "cli/plan/question.h"

namespace taskbag::cli {

// One HTML page that needs no script and no other file. It opens at the plan with the index `pick`. If no plan fits,
// it shows the nearest ones.
std::string plan_page(const Question& question, const planner::Answer& answer, std::size_t pick);

}  // namespace taskbag::cli
