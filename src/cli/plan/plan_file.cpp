#include "cli/plan/plan_file.h"

#include <cmath>
#include <filesystem>

#include "os/hash.h"
#include "planner/machines_file.h"
#include "view/json.h"

namespace taskbag::cli {

namespace {

using planner::Schedule;

// Hides the rounding error of a change of units.
Json as_typed(double number) { return Json::literal(fmt::format("{:.14g}", number)); }

Json type_json(const planner::MachineType& type) {
  Json extras = Json::object();
  for (const auto& [name, amount] : type.extras) extras.set(name, amount);
  return Json::object()
      .set("name", type.name)
      .set("cores", type.cores)
      .set("memory", type.memory == 0 ? Json() : Json(type.memory))
      .set("resources", extras)
      .set("speed", type.speed)
      .set("price_per_hour", as_typed(type.price_per_milli() * planner::millis_per_hour))
      .set("quantum_ms", type.quantum)
      .set("minimum_ms", type.minimum)
      .set("margin_ms", type.margin)
      .set("boot_ms", type.boot)
      .set("bytes_per_s", as_typed(type.bandwidth * 1000))
      .set("available", type.available == planner::MachineType().available ? Json() : Json(type.available));
}

class PlanWriter {
 public:
  explicit PlanWriter(const Question& question) : problem_(question.problem), is_paper_(question.paper_quantum) {
    task_heads_.reserve(problem_.size());
    for (TaskIndex task = 0; task < problem_.size(); ++task) {
      task_heads_.push_back(
          fmt::format(R"("workflow": {}, "id": {})", problem_.workflow_of(task), Json(problem_.task(task).id).text()));
    }
  }

  Json write(const Schedule& plan) const {
    Json json = Json::object();
    json.set("makespan_ms", plan.score.makespan).set("money", plan.score.money);
    json.set("unfairness", plan.score.unfairness);
    if (!is_paper_) json.set("workflows", finishes(plan));
    json.set("vms", machines(plan)).set("tasks", tasks(plan));
    return json;
  }

 private:
  Json finishes(const Schedule& plan) const {
    Json all = Json::array();
    for (std::size_t workflow = 0; const planner::Millis finish : plan.finishes) {
      all.add(Json::object().set("finish_ms", finish).set("slowdown", problem_.slowdown(workflow++, finish)));
    }
    return all;
  }

  Json machines(const Schedule& plan) const {
    Json all = Json::array();
    for (std::size_t id = 0; const Schedule::Machine& machine : plan.machines) {
      Json json = Json::object().set("id", id++).set("type", problem_.types()[machine.type].name);
      if (!is_paper_)
        json.set("rented_ms", machine.rented).set("released_ms", machine.released).set("money", machine.money);
      all.add(json);
    }
    return all;
  }

  Json tasks(const Schedule& plan) const {
    Json all = Json::array();
    for (TaskIndex index = 0; const Schedule::Task& task : plan.tasks) {
      const std::string seat = is_paper_ ? "" : fmt::format(R"(, "core": {}, "cores": {})", task.core, task.cores);
      all.add(Json::literal(fmt::format(R"({{{}, "vm": {}{}, "start_ms": {}, "end_ms": {}}})", task_heads_[index++],
                                        task.machine, seat, task.start, task.end)));
    }
    return all;
  }

  const planner::Problem& problem_;
  bool is_paper_;
  std::vector<std::string> task_heads_;  // What all plans say alike of each task. Tasks are most of a large file.
};

Json paper_heading(const Question& question, const std::string& quantum) {
  Json files = Json::array();
  for (const Question::Source& source : question.sources)
    files.add(std::filesystem::path(source.path).filename().native());
  return Json::object().set("quantum", quantum).set("workflows", files);
}

Json own_heading(const Question& question, const Json& pick) {
  Json workflows = Json::array();
  for (std::size_t i = 0; const auto& [path, directory, print] : question.sources) {
    const planner::Workflow& workflow = question.problem.workflows()[i++];
    workflows.add(Json::object()
                      .set("name", workflow.name)
                      .set("path", path)
                      .set("directory", directory)
                      .set("fingerprint", print));
  }
  Json types = Json::array();
  for (const planner::MachineType& type : question.problem.types()) types.add(type_json(type));
  const planner::Limits& limits = question.request.limits;
  return Json::object()
      .set("version", plan_file_version)
      .set("workflows", workflows)
      .set("machines", types)
      .set("budget", std::isfinite(limits.budget) ? Json(limits.budget) : Json())
      .set("deadline_ms", limits.deadline < planner::never ? Json(limits.deadline) : Json())
      .set("pick", pick);
}

}  // namespace

std::string fingerprint(const workflow::Graph& graph) {
  std::uint64_t hash = 0;
  const auto add = [&](std::string_view text) { hash = os::hash(text, hash); };
  for (const workflow::Recipe& recipe : graph.recipes) {
    if (recipe.command) add(recipe.command->words.SerializeAsString());
    for (const auto& [name, amount] : recipe.needs) add(fmt::format("{}={}", name, amount));
  }
  for (const workflow::Task& task : graph.tasks) {
    add(fmt::format("{} {} {} {}", task.id, task.recipe, task.runtime.value_or(-1), task.arguments));
    for (const workflow::Use& use : task.uses)
      add(fmt::format("{} {} {}", graph.files[use.file].name, bool{use.writes}, use.size.value_or(0)));
  }
  for (const auto [child, parent] : graph.edges) add(fmt::format("{} {}", child, parent));
  return fmt::format("{:016x}", hash);
}

std::string plan_file(const Question& question, const planner::Answer& answer, std::size_t pick) {
  Json file = question.paper_quantum ? paper_heading(question, *question.paper_quantum)
                                     : own_heading(question, answer.plans.empty() ? Json() : Json(pick + 1));
  const PlanWriter writer(question);
  Json plans = Json::array();
  for (const Schedule& plan : answer.plans) plans.add(writer.write(plan));
  file.set("plans", plans);
  if (answer.cheapest_in_time) file.set("cheapest_within_deadline", writer.write(*answer.cheapest_in_time));
  if (answer.fastest_in_budget) file.set("fastest_within_budget", writer.write(*answer.fastest_in_budget));
  return file.line();
}

}  // namespace taskbag::cli
