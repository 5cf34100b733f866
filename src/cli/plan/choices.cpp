#include "cli/plan/choices.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "os/text.h"

namespace taskbag::cli {

namespace {

using planner::Schedule;

struct Objective {
  std::string_view best;
  double (*of)(const Schedule&);
};

constexpr std::array<Objective, 3> objectives{
    {{"fastest", [](const Schedule& plan) { return static_cast<double>(plan.score.makespan); }},
     {"cheapest", [](const Schedule& plan) { return plan.score.money; }},
     {"fairest", [](const Schedule& plan) { return plan.score.unfairness; }}}};

void append(std::string& list, std::string_view item) { list.append(list.empty() ? "" : ", ").append(item); }

std::string machines_text(const planner::Problem& problem, const Schedule& plan) {
  std::string text;
  for (std::uint32_t type = 0; type < problem.types().size(); ++type) {
    const auto count = std::ranges::count(plan.machines, type, &Schedule::Machine::type);
    if (count > 0) append(text, fmt::format("{} {}", count, printable(problem.types()[type].name)));
  }
  return text;
}

// An objective in which all plans are equal marks none.
std::vector<std::string> marks(std::span<const Schedule> plans) {
  std::vector<std::string> marks(plans.size());
  for (const auto& [best, of] : objectives) {
    const auto [least, most] = std::ranges::minmax_element(plans, {}, of);
    if (of(*least) < of(*most)) append(marks[least - plans.begin()], best);
  }
  return marks;
}

std::string limits_text(const planner::Limits& limits) {
  std::string text;
  if (limits.deadline < planner::never) text = "a deadline of " + time_text(limits.deadline);
  if (std::isfinite(limits.budget)) text += fmt::format("{}a budget of {}", text.empty() ? "" : " and ", limits.budget);
  return text;
}

}  // namespace

std::string time_text(planner::Millis time) {
  if (time < 60'000) return fmt::format("{:g}s", static_cast<double>(time) / 1000);
  const planner::Millis seconds = (time + 999) / 1000;
  if (seconds < 3600) return fmt::format("{}m{:02}s", seconds / 60, seconds % 60);
  return fmt::format("{}h{:02}m{:02}s", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

std::string money_text(double money) {
  const int magnitude = money > 0 ? static_cast<int>(std::floor(std::log10(money))) : 1;
  return fmt::format("{:.{}f}", money, std::max(3 - magnitude, 2));
}

std::size_t best_balance(std::span<const Schedule> plans) {
  std::vector<double> distances(plans.size());
  for (const auto& [best, of] : objectives) {
    const auto [least, most] = std::ranges::minmax_element(plans, {}, of);
    for (std::size_t i = 0; i < plans.size() && of(*least) < of(*most); ++i) {
      distances[i] += std::pow((of(plans[i]) - of(*least)) / (of(*most) - of(*least)), 2);
    }
  }
  return std::ranges::min_element(distances) - distances.begin();
}

std::vector<Row> plan_rows(const Question& question, std::span<const Schedule> plans) {
  std::vector<Row> rows{{"PLAN", "TIME", "MONEY", "UNFAIRNESS", "MACHINES", ""}};
  for (std::string& mark : marks(plans)) {
    const Schedule& plan = plans[rows.size() - 1];
    rows.push_back({std::to_string(rows.size()), time_text(plan.score.makespan), money_text(plan.score.money),
                    fmt::format("{:.3f}", plan.score.unfairness), machines_text(question.problem, plan),
                    std::move(mark)});
  }
  return rows;
}

std::vector<Row> workflow_rows(const planner::Problem& problem, const Schedule& plan) {
  std::vector<Row> rows{{"WORKFLOW", "TASKS", "ALONE", "FINISH", "SLOWDOWN"}};
  for (std::size_t i = 0; i < problem.workflows().size(); ++i) {
    const planner::Workflow& workflow = problem.workflows()[i];
    rows.push_back({printable(workflow.name), os::with_commas(workflow.tasks.size()),
                    time_text(planner::round_up(problem.alone(i))), time_text(plan.finishes[i]),
                    fmt::format("{:.2f}", problem.slowdown(i, plan.finishes[i]))});
  }
  return rows;
}

std::string question_text(const Question& question) {
  const std::string limits = limits_text(question.request.limits);
  return fmt::format("{} in {}{}", os::counted(question.problem.size(), "task"),
                     os::counted(question.problem.workflows().size(), "workflow"),
                     limits.empty() ? "" : ", with " + limits);
}

std::vector<std::string> no_fit_lines(const planner::Limits& limits, const planner::Answer& answer) {
  std::vector<std::string> lines{fmt::format("No plan was found that fits {}.", limits_text(limits))};
  const auto describe = [&](std::string_view which, const planner::Score& score) {
    lines.push_back(
        fmt::format("{} takes {} and costs {}.", which, time_text(score.makespan), money_text(score.money)));
  };
  // Without the one limit, its plan would be the same as the other's.
  if (const auto& plan = answer.cheapest_in_time; plan && limits.deadline < planner::never) {
    describe(
        limits.is_in_time(plan->score) ? "The cheapest within the deadline" : "None meets the deadline. The fastest",
        plan->score);
  }
  if (const auto& plan = answer.fastest_in_budget; plan && std::isfinite(limits.budget)) {
    describe(
        limits.is_affordable(plan->score) ? "The fastest within the budget" : "None meets the budget. The cheapest",
        plan->score);
  }
  return lines;
}

}  // namespace taskbag::cli
