#include "cli/plan/page.h"

#include <utility>

#include "cli/plan/choices.h"
#include "cli/plan/front_plot.h"
#include "cli/plan/gantt_chart.h"
#include "cli/plan/markup.h"

namespace taskbag::cli {

namespace {

using planner::Schedule;

constexpr std::string_view style =
#include "embedded/page.css.inc"
    ;

// Over all the plans of a page. The one that it opens at always has named bars.
constexpr std::size_t most_named_bars = 30'000;
constexpr std::size_t most_plain_bars = 500'000;

// Whatever belongs to plan N has the class "pN", and learns from two variables whether the address chooses that plan.
void add_switches(std::string& html, std::size_t plans, std::size_t pick) {
  emit(html, "<style>{}.p{}", style, pick + 1);
  for (std::size_t number = 1; number <= plans; ++number) emit(html, ",#plan-{0}:target~main .p{0}", number);
  emit(html, "{{--shown:block;--mark:#fff3c4}}:target~main .p{}{{--shown:none;--mark:none}}</style>\n", pick + 1);
  html += "</head><body>";
  for (std::size_t number = 1; number <= plans; ++number) emit(html, R"(<i class="switch" id="plan-{}"></i>)", number);
}

void open_table(std::string& html, const Row& heading) {
  html += R"(<div class="scroll"><table><tr>)";
  for (const std::string& cell : heading) emit(html, "<th>{}</th>", cell);
  html += "</tr>\n";
}

void add_plan_table(std::string& html, const std::vector<Row>& rows) {
  open_table(html, rows.front());
  for (std::size_t number = 1; number < rows.size(); ++number) {
    emit(html, R"(<tr class="choice p{}">)", number);
    for (const std::string& cell : rows[number])
      emit(html, R"(<td><a href="#plan-{}">{}</a></td>)", number, escaped(cell));
    html += "</tr>\n";
  }
  html += "</table></div>\n";
}

// It is also the legend of the colours.
void add_workflow_table(std::string& html, const std::vector<Row>& rows) {
  open_table(html, rows.front());
  for (std::size_t row = 1; row < rows.size(); ++row) {
    std::string swatch = fmt::format(R"(<i class="key" style="background:{}"></i>)", workflow_colour(row - 1));
    html += "<tr>";
    for (const std::string& cell : rows[row]) emit(html, "<td>{}{}</td>", std::exchange(swatch, ""), escaped(cell));
    html += "</tr>\n";
  }
  html += "</table></div>\n";
}

void add_plan(std::string& html, const planner::Problem& problem, const Schedule& plan, std::size_t number,
              TaskDetail detail) {
  emit(html, R"(<section class="plan p{0}"><h2>Plan {0} takes {1} and costs {2}</h2>)", number,
       time_text(plan.score.makespan), money_text(plan.score.money));
  add_workflow_table(html, workflow_rows(problem, plan));
  html += R"(<p><i class="key rented"></i>Rented <i class="key boot"></i>Booting <i class="key finish"></i>)"
          "A workflow ends. Each machine has a lane for each core. ";
  if (detail == TaskDetail::named_bars) {
    html += "Point at a bar for its task and times.</p>";
  } else {
    emit(html, "To see each task with its name, make this page with --pick {}.</p>", number);
  }
  html += gantt_chart(problem, plan, detail) + "</section>\n";
}

std::vector<Schedule> nearest_plans(const planner::Answer& answer) {
  std::vector<Schedule> plans;
  if (answer.cheapest_in_time) plans.push_back(*answer.cheapest_in_time);
  if (answer.fastest_in_budget) plans.push_back(*answer.fastest_in_budget);
  return plans;
}

}  // namespace

std::string plan_page(const Question& question, const planner::Answer& answer, std::size_t pick) {
  const std::vector<Schedule> nearest = nearest_plans(answer);
  const std::vector<Schedule>& plans = answer.plans.empty() ? nearest : answer.plans;
  const std::string title = "Plans for " + question_text(question);
  std::string html =
      fmt::format(R"(<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">)"
                  R"(<meta name="viewport" content="width=device-width,initial-scale=1"><title>{}</title>)",
                  title);
  add_switches(html, plans.size(), pick);
  emit(html, "<main><h1>{}</h1>", title);
  if (answer.plans.empty()) {
    for (const std::string& line : no_fit_lines(question.request.limits, answer))
      emit(html, R"(<p class="miss">{}</p>)", line);
  }
  html +=
      "<p>Click a point or a row to see that plan. A workflow's slowdown is its finish over the least time that it "
      "needs alone. Unfairness adds up how far the slowdowns are from their mean.</p>\n";
  emit(html, R"(<section class="choices">{})", front_plot(plans));
  add_plan_table(html, plan_rows(question, plans));
  html += "</section>\n";

  const std::size_t bars = plans.size() * question.problem.size();
  TaskDetail detail = bars <= most_plain_bars ? TaskDetail::plain_bars : TaskDetail::none;
  if (bars <= most_named_bars) detail = TaskDetail::named_bars;
  for (std::size_t i = 0; i < plans.size(); ++i) {
    add_plan(html, question.problem, plans[i], i + 1, i == pick ? TaskDetail::named_bars : detail);
  }
  html += "</main></body></html>\n";
  return html;
}

}  // namespace taskbag::cli
