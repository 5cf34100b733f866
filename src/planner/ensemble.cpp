#include "planner/ensemble.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "os/text.h"
#include "workflow/sub_workflows.h"

namespace taskbag::planner {

namespace {

using workflow::Graph;
using workflow::refuse;

// Past what a Problem accepts, yet within the range of Millis.
constexpr double too_much_work = 1e18;

void check_runtimes(const Graph& graph) {
  constexpr std::size_t most_named = 20;
  std::vector<const workflow::Recipe*> steps;
  std::map<std::string_view, std::size_t> counts;
  for (const workflow::Task& task : graph.tasks) {
    if (!task.runtime && counts[graph.recipe(task).name]++ == 0) steps.push_back(&graph.recipe(task));
  }
  if (steps.empty()) return;
  std::string list;
  for (std::size_t i = 0; i < std::min(steps.size(), most_named); ++i) {
    list += fmt::format(R"({}"{}" (line {}, {}))", i == 0 ? "" : ", ", steps[i]->name, steps[i]->place.line,
                        os::counted(counts[steps[i]->name], "task"));
  }
  if (steps.size() > most_named) list += " and " + os::counted(steps.size() - most_named, "other step");
  refuse(R"({} has no runtime for {}. Give each one, as in "runtime: 90s" (in a DAX, runtime="90"), )"
         "or run the workflow once, so that taskbag measures them.",
         steps.front()->place.file, list);
}

std::vector<Workflow::Task> convert_tasks(const Graph& graph, const Conversion& conversion) {
  std::vector<Workflow::Task> tasks;
  tasks.reserve(graph.tasks.size());
  for (const workflow::Task& task : graph.tasks) {
    const workflow::Recipe& recipe = graph.recipe(task);
    const double work = std::min((task.runtime.value_or(0) * conversion.time_factor) * 1000, too_much_work);
    const auto need = [&](const std::string& name) -> std::uint64_t {
      const auto found = recipe.needs.find(name);
      return conversion.keeps_needs && found != recipe.needs.end() ? found->second : 0;
    };
    tasks.push_back({.id = task.id,
                     .work = static_cast<Millis>(conversion.truncates ? work : std::round(work)),
                     .cores = static_cast<std::uint32_t>(std::clamp<std::uint64_t>(need("cores"), 1, UINT32_MAX)),
                     .memory = need("memory")});
    for (const auto& [name, amount] : recipe.needs) {
      if (name != "cores" && name != "memory" && need(name) > 0) tasks.back().extras.emplace(name, amount);
    }
  }
  return tasks;
}

// An edge carries the files that the parent writes and the child reads, at the sizes that the parent declares.
std::vector<Workflow::Edge> convert_edges(const Graph& graph, const Conversion& conversion) {
  std::vector<std::vector<Problem::Link>> writers(graph.files.size());
  for (TaskIndex task = 0; task < graph.tasks.size(); ++task) {
    for (const workflow::Use& use : graph.tasks[task].uses) {
      const double bytes = static_cast<double>(use.size.value_or(0)) * conversion.size_factor;
      if (use.writes && bytes > 0) writers[use.file].push_back({task, bytes});
    }
  }
  std::vector<Workflow::Edge> edges;
  edges.reserve(graph.edges.size());
  for (const workflow::Edge& edge : graph.edges) edges.push_back({.parent = edge.parent, .child = edge.child});
  for (TaskIndex child = 0; child < graph.tasks.size(); ++child) {
    const auto incoming = std::ranges::equal_range(edges, child, {}, &Workflow::Edge::child);
    for (const workflow::Use& use : graph.tasks[child].uses) {
      if (!use.reads) continue;
      for (const auto& [parent, bytes] : writers[use.file]) {
        for (Workflow::Edge& edge : std::ranges::equal_range(incoming, parent, {}, &Workflow::Edge::parent)) {
          edge.bytes += bytes;
        }
      }
    }
  }
  return edges;
}

}  // namespace

Workflow to_workflow(const Graph& graph, std::string name, const Conversion& conversion) {
  if (has_sub_workflows(graph)) return to_workflow(flatten(graph), std::move(name), conversion);
  check_runtimes(graph);
  return {
      .name = std::move(name), .tasks = convert_tasks(graph, conversion), .edges = convert_edges(graph, conversion)};
}

}  // namespace taskbag::planner
