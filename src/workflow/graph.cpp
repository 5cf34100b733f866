#include "workflow/graph.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <span>

namespace taskbag::workflow {

namespace {

// In `path`, each task is a parent of the one before it, and `again` is a parent of the last.
[[noreturn]] void refuse_cycle(const Graph& graph, std::span<const TaskIndex> path, TaskIndex again) {
  constexpr std::size_t most = 12;
  const std::span<const TaskIndex> cycle(std::ranges::find(path, again), path.end());
  std::string names;
  for (const TaskIndex task : cycle | std::views::take(most)) names += graph.tasks[task].id + " waits for ";
  if (cycle.size() > most) names += fmt::format("{} more, and the last for ", cycle.size() - most);
  refuse(graph.place(graph.tasks[again]),
         "the tasks form a cycle: {}{}. Remove one of these dependencies, or the input that implies it.", names,
         graph.tasks[again].id);
}

}  // namespace

void choose_values(const Graph& graph, const std::vector<std::uint32_t>& parameters, std::size_t combination,
                   std::vector<std::string_view>& values) {
  values.resize(graph.parameters.size());
  for (const std::uint32_t parameter : std::views::reverse(parameters)) {
    const Cells& choices = graph.parameters[parameter].values;
    values[parameter] = choices[combination % choices.size()];
    combination /= choices.size();
  }
}

std::vector<std::size_t> edge_starts(const Graph& graph) {
  std::vector<std::size_t> starts(graph.tasks.size() + 1);
  for (const Edge& edge : graph.edges) ++starts[edge.child + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return starts;
}

std::string_view take_argument(std::string_view& arguments) {
  const std::string_view first = arguments.substr(0, arguments.find('\0'));
  arguments.remove_prefix(first.size() + 1);
  return first;
}

std::vector<TaskIndex> file_writers(const Graph& graph) {
  std::vector<TaskIndex> writers(graph.files.size(), no_writer);
  for (TaskIndex task = 0; task < graph.tasks.size(); ++task) {
    for (const Use& use : graph.tasks[task].uses) {
      TaskIndex& writer = writers[use.file];
      if (use.writes) writer = writer == no_writer || writer == task ? task : several_writers;
    }
  }
  return writers;
}

// Depth first, with a stack of its own, because a path may be as long as the graph is large.
std::vector<TaskIndex> run_order(const Graph& graph) {
  enum class Mark : std::uint8_t { unseen, on_path, placed };
  std::vector<Mark> marks(graph.tasks.size(), Mark::unseen);
  std::vector<std::size_t> next_edge = edge_starts(graph);
  std::vector<TaskIndex> order;
  std::vector<TaskIndex> path;
  const auto visit = [&](TaskIndex task) {
    if (marks[task] == Mark::on_path) refuse_cycle(graph, path, task);
    if (marks[task] == Mark::placed) return;
    marks[task] = Mark::on_path;
    path.push_back(task);
  };
  for (TaskIndex start = 0; start < graph.tasks.size(); ++start) {
    for (visit(start); !path.empty();) {
      const TaskIndex task = path.back();
      if (std::size_t& edge = next_edge[task]; edge < graph.edges.size() && graph.edges[edge].child == task) {
        visit(graph.edges[edge++].parent);
      } else {
        marks[task] = Mark::placed;
        order.push_back(task);
        path.pop_back();
      }
    }
  }
  return order;
}

double total_runtime(const Graph& graph) {
  double total = 0;
  for (const Task& task : graph.tasks) total += task.runtime.value_or(0);
  return total;
}

double critical_path(const Graph& graph) {
  const std::vector<std::size_t> starts = edge_starts(graph);
  std::vector<double> ends(graph.tasks.size());
  double longest = 0;
  for (const TaskIndex task : run_order(graph)) {
    for (std::size_t edge = starts[task]; edge < starts[task + 1]; ++edge) {
      ends[task] = std::max(ends[task], ends[graph.edges[edge].parent]);
    }
    ends[task] += graph.tasks[task].runtime.value_or(0);
    longest = std::max(longest, ends[task]);
  }
  return longest;
}

}  // namespace taskbag::workflow
