#include "cli/plan/comparison.h"

#include <algorithm>
#include <cmath>

#include "cli/plan/choices.h"
#include "os/text.h"
#include "view/job_view.h"

namespace taskbag::cli {

namespace {

Row compared(std::string name, std::string planned_text, std::string actual_text, double planned, double actual) {
  return {std::move(name), std::move(planned_text), std::move(actual_text),
          planned > 0 ? fmt::format("{:+.1f}%", 100 * ((actual / planned) - 1)) : ""};
}

Json score_json(const planner::Score& score) {
  return Json::object()
      .set("makespan_ms", score.makespan)
      .set("money", score.money)
      .set("unfairness", score.unfairness);
}

Json finish_json(planner::Millis finish, double slowdown) {
  return Json::object().set("finish_ms", finish).set("slowdown", slowdown);
}

Json rental_json(planner::Millis rented, planner::Millis released, double money) {
  return Json::object().set("rented_ms", rented).set("released_ms", released).set("money", money);
}

}  // namespace

Comparison::Comparison(const SavedPlan& plan, const Hires& hires, const std::vector<pb::JobSummary>& jobs,
                       Hires::Terms terms)
    : plan_(plan), hires_(hires), terms_(terms), is_complete_(all_ok(jobs)) {
  for (const pb::JobSummary& job : jobs) {
    const auto micros = static_cast<double>(std::max<std::int64_t>(job.ended() - job.submitted(), 0));
    finishes_.push_back(std::llround(micros / 1000 / terms.scale));
    slowdowns_.push_back(plan.workflows[slowdowns_.size()].slowdown_at(finishes_.back()));
    kept_ += job.kept();
  }
  actual_ = {.makespan = std::ranges::max(finishes_), .unfairness = planner::unfairness_of(slowdowns_)};
  for (const Hires::Machine& machine : hires.machines()) actual_.money += machine.money;
}

std::string Comparison::text() const {
  const planner::Score& planned = plan_.score;
  const auto rented = std::ranges::count_if(hires_.machines(), [](const auto& it) { return it.rented.has_value(); });
  std::vector<Row> rows{
      {"", "PLANNED", "ACTUAL", ""},
      compared("time", time_text(planned.makespan), time_text(actual_.makespan), static_cast<double>(planned.makespan),
               static_cast<double>(actual_.makespan)),
      compared("money", money_text(planned.money), money_text(actual_.money), planned.money, actual_.money),
      {"machines", std::to_string(plan_.machines.size()), std::to_string(rented), ""}};
  for (std::size_t index = 0; const SavedPlan::Workflow& workflow : plan_.workflows) {
    const double actual = slowdowns_[index++];
    rows.push_back(compared("slowdown of " + printable(workflow.name), fmt::format("{:.2f}", workflow.slowdown),
                            fmt::format("{:.2f}", actual), workflow.slowdown, actual));
  }
  std::string heading = fmt::format("Plan {} of {}", plan_.number, plan_.file);
  if (terms_.is_replay) heading += fmt::format(", replayed at {} and scaled back", terms_.scale);
  if (kept_ > 0) heading += fmt::format(", with {} kept from earlier", os::counted(kept_, "task"));
  if (!is_complete_) heading += ", as far as it got";
  return heading + ":\n" + table(rows);
}

Json Comparison::json() const {
  Json workflows = Json::array();
  for (std::size_t index = 0; index < finishes_.size(); ++index) {
    const SavedPlan::Workflow& workflow = plan_.workflows[index];
    workflows.add(Json::object()
                      .set("name", workflow.name)
                      .set("planned", finish_json(workflow.finish, workflow.slowdown))
                      .set("actual", finish_json(finishes_[index], slowdowns_[index])));
  }
  return Json::object()
      .set("pick", plan_.number)
      .set("replay", terms_.is_replay ? Json(terms_.scale) : Json())
      .set("budget", std::isfinite(terms_.limits.budget) ? Json(terms_.limits.budget) : Json())
      .set("stopped", hires_.halt().empty() ? Json() : Json(hires_.halt()))
      .set("planned", score_json(plan_.score))
      .set("actual", score_json(actual_))
      .set("workflows", workflows)
      .set("vms", machines_json());
}

Json Comparison::machines_json() const {
  Json all = Json::array();
  for (std::size_t id = 0; id < hires_.machines().size(); ++id) {
    const Hires::Machine& actual = hires_.machines()[id];
    Json planned;
    if (id < plan_.machines.size()) {
      planned = rental_json(plan_.machines[id].rented, plan_.machines[id].released, plan_.machines[id].money);
    }
    all.add(Json::object()
                .set("id", id)
                .set("type", hires_.type_of(id).name)
                .set("planned", planned)
                .set("actual", actual.rented ? rental_json(*actual.rented, actual.released, actual.money) : Json())
                .set("given_up", actual.trouble.empty() ? Json() : Json(actual.trouble)));
  }
  return all;
}

}  // namespace taskbag::cli
