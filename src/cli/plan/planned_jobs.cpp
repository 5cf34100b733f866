#include "cli/plan/planned_jobs.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "cli/plan/plan_file.h"
#include "workflow/sub_workflows.h"

namespace taskbag::cli {

namespace {

using planner::Millis;

// Empty if the plan was made for this very workflow.
std::string change_in(const workflow::Graph& graph, const SavedPlan::Workflow& planned) {
  const auto [task, id] = std::ranges::mismatch(graph.tasks, planned.ids, {}, &workflow::Task::id);
  if (id != planned.ids.end() && std::ranges::count(graph.tasks, *id, &workflow::Task::id) == 0) {
    return fmt::format(R"(the task "{}" is gone)", *id);
  }
  if (task != graph.tasks.end()) return fmt::format(R"(the task "{}" is new, or has moved)", task->id);
  for (const auto [child, parent] : graph.edges) {
    if (planned.tasks[parent].end <= planned.tasks[child].start) continue;
    return fmt::format(R"("{}" waits for "{}", and is planned before that ends)", planned.ids[child],
                       planned.ids[parent]);
  }
  const bool is_alike = id == planned.ids.end() && (!planned.fingerprint || planned.fingerprint == fingerprint(graph));
  return is_alike ? "" : "a command, a file, a dependency, a need or a runtime is different";
}

void fit_to_plan(workflow::Graph& graph, const SavedPlan::Workflow& planned, const std::string& file) {
  if (has_sub_workflows(graph)) graph = flatten(graph);
  if (const std::string change = change_in(graph, planned); !change.empty()) {
    refuse("{} has changed since {} was made: {}. Plan again.", planned.path, file, change);
  }
  graph.directory = planned.directory;
  for (std::size_t index = 0; const planner::Schedule::Task& task : planned.tasks) {
    graph.tasks[index++].runtime = static_cast<double>(task.end - task.start) / 1000;
  }
}

// A replayed task would otherwise take one core.
void take_planned_cores(const SavedPlan::Workflow& planned, workflow::Draft& draft) {
  const pb::Policy plain = draft.spec.policies(0);
  draft.spec.clear_policies();
  std::map<std::uint32_t, std::uint32_t> policies;  // By cores.
  auto task = planned.tasks.begin();
  for (pb::Tasks& part : draft.parts) {
    for (std::uint32_t& policy : *part.mutable_policies()) {
      const auto [entry, is_new] = policies.emplace(task++->cores, policies.size());
      policy = entry->second;
      if (!is_new) continue;
      bag::Resources needs;
      needs.set(bag::Resources::cores, entry->first);
      *(*draft.spec.add_policies() = plain).mutable_needs() = needs.to_list();
    }
  }
}

}  // namespace

std::vector<NewJob> draft_planned_jobs(const Arguments& arguments, Console& console, const SavedPlan& plan) {
  Arguments with_files = arguments;
  for (const SavedPlan::Workflow& workflow : plan.workflows) {
    if (std::error_code ignored; workflow.path == "-" || !std::filesystem::exists(workflow.path, ignored)) {
      refuse(R"({} needs the workflow file "{}", and there is none. Plan again. Nothing was run.)", plan.file,
             workflow.path);
    }
    with_files.values["WORKFLOW"].push_back(workflow.path);
  }
  auto next = plan.workflows.begin();
  std::vector<NewJob> jobs =
      draft_jobs(with_files, console, [&](workflow::Graph& graph) { fit_to_plan(graph, *next++, plan.file); });
  for (std::size_t index = 0; index < jobs.size() && arguments.has("--replay"); ++index) {
    take_planned_cores(plan.workflows[index], jobs[index].draft);
  }
  return jobs;
}

SavedPlan rest_of(SavedPlan plan, const std::vector<NewJob>& jobs) {
  struct FirstStart {
    Millis of_all = planner::never;
    Millis of_rest = planner::never;
  };
  std::vector<FirstStart> starts(plan.machines.size());
  for (std::size_t job = 0; job < jobs.size(); ++job) {
    for (TaskIndex index = 0; const planner::Schedule::Task& task : plan.workflows[job].tasks) {
      FirstStart& first = starts[task.machine];
      first.of_all = std::min(first.of_all, task.start);
      if (!jobs[job].kept.contains(index++)) first.of_rest = std::min(first.of_rest, task.start);
    }
  }
  Millis skipped = planner::never;
  for (std::size_t index = 0; planner::Schedule::Machine & machine : plan.machines) {
    const auto [of_all, of_rest] = starts[index++];
    machine.rented = of_rest == planner::never ? planner::never : machine.rented + of_rest - of_all;
    skipped = std::min(skipped, machine.rented);
  }
  const auto advance = [&](Millis& time) {
    if (time != planner::never) time = std::max<Millis>(time - skipped, 0);
  };
  advance(plan.score.makespan);
  for (planner::Schedule::Machine& machine : plan.machines) {
    advance(machine.rented);
    advance(machine.released);
  }
  for (SavedPlan::Workflow& workflow : plan.workflows) {
    for (planner::Schedule::Task& task : workflow.tasks) {
      advance(task.start);
      advance(task.end);
    }
  }
  return plan;
}

void place_tasks(const SavedPlan& plan, std::uint64_t run, std::vector<NewJob>& jobs) {
  for (std::size_t job = 0; job < jobs.size(); ++job) {
    workflow::Draft& draft = jobs[job].draft;
    draft.spec.set_plan(run);
    draft.spec.set_owner(run);
    auto task = plan.workflows[job].tasks.begin();
    for (pb::Tasks& part : draft.parts) {
      for (const auto end = task + part.count(); task != end; ++task) {
        part.add_machines(task->machine + 1);
        part.add_planned_starts(task->start);
      }
    }
  }
}

}  // namespace taskbag::cli
