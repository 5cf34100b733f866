#include "workflow/directory_inputs.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "workflow/graph_builder.h"

namespace taskbag::workflow {

namespace {

using Tasks = std::vector<TaskIndex>;

std::string_view folder_of(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

// `by_parent` has the edges with their ends swapped, and sorted.
std::unordered_set<TaskIndex> descendants(const std::vector<Edge>& by_parent, Tasks pending) {
  std::unordered_set<TaskIndex> found;
  while (!pending.empty()) {
    const TaskIndex task = pending.back();
    pending.pop_back();
    for (const Edge& edge : std::ranges::equal_range(by_parent, task, {}, &Edge::child)) {
      if (found.insert(edge.parent).second) pending.push_back(edge.parent);
    }
  }
  return found;
}

}  // namespace

std::map<std::uint32_t, Tasks> writers_inside(const Graph& graph) {
  std::unordered_map<std::string_view, Tasks> by_name;
  for (TaskIndex task = 0; task < graph.tasks.size(); ++task) {
    for (const Use& use : graph.tasks[task].uses) {
      if (!use.writes) continue;
      for (auto folder = folder_of(graph.files[use.file].name); !folder.empty(); folder = folder_of(folder)) {
        Tasks& writers = by_name[folder];
        if (writers.empty() || writers.back() != task) writers.push_back(task);
      }
    }
  }
  std::map<std::uint32_t, Tasks> by_file;
  for (std::uint32_t file = 0; file < graph.files.size() && !by_name.empty(); ++file) {
    if (auto found = by_name.extract(graph.files[file].name)) by_file.emplace(file, std::move(found.mapped()));
  }
  return by_file;
}

void connect_directories(Graph& graph) {
  const std::map<std::uint32_t, Tasks> inside = writers_inside(graph);
  std::map<std::uint32_t, Tasks> readers;
  for (TaskIndex task = 0; task < graph.tasks.size() && !inside.empty(); ++task) {
    for (const Use& use : graph.tasks[task].uses) {
      const auto writers = inside.find(use.file);
      if (use.reads && writers != inside.end() && !std::ranges::binary_search(writers->second, task))
        readers[use.file].push_back(task);
    }
  }
  if (readers.empty()) return;
  std::vector<Edge> by_parent;
  by_parent.reserve(graph.edges.size());
  for (const Edge& edge : graph.edges) by_parent.push_back({edge.parent, edge.child});
  std::ranges::sort(by_parent);
  for (const auto& [directory, tasks] : readers) {
    const std::unordered_set<TaskIndex> later = descendants(by_parent, tasks);
    const Tasks& writers = inside.at(directory);
    at(graph.place(graph.tasks[tasks.front()]), [&, added = tasks.size() * writers.size()] {
      check_edge_count(static_cast<double>(graph.edges.size() + added));
    });
    for (const TaskIndex writer : writers) {
      if (later.contains(writer)) continue;
      for (const TaskIndex reader : tasks) graph.edges.push_back({reader, writer});
    }
  }
  settle_edges(graph);
}

}  // namespace taskbag::workflow
