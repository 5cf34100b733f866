#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "cli/plan/question.h"
#include "view/layout.h"

// The plans in words, for the terminal and the page alike.
namespace taskbag::cli {

// To the millisecond below a minute, and above it rounded up to the second.
std::string time_text(planner::Millis time);
// At least four significant digits.
std::string money_text(double money);

// The plan nearest to the best of each objective, when each is scaled to the plans' range.
std::size_t best_balance(std::span<const planner::Schedule> plans);

// Both start with a heading.
std::vector<Row> plan_rows(const Question& question, std::span<const planner::Schedule> plans);
std::vector<Row> workflow_rows(const planner::Problem& problem, const planner::Schedule& plan);

// "3 workflows, 25 tasks", and the limits.
std::string question_text(const Question& question);
// For an answer without plans: one line to say so, and one for each of the nearest.
std::vector<std::string> no_fit_lines(const planner::Limits& limits, const planner::Answer& answer);

}  // namespace taskbag::cli
