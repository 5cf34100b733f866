#include "workflow/graph_builder.h"

#include <algorithm>

#include "os/text.h"
#include "taskbag/limits.h"

namespace taskbag::workflow {

Graph empty_graph(const std::filesystem::path& file) {
  return {.name = (file.extension() == ".gz" ? file.stem() : file).stem()};
}

std::filesystem::path directory_of(const std::filesystem::path& file) {
  return std::filesystem::weakly_canonical(std::filesystem::absolute(file).parent_path());
}

std::uint32_t FileIndex::add(std::string_view name, std::size_t line) {
  if (const auto found = known_.find(name); found != known_.end()) return *found;
  files_->push_back({.name = std::string(name), .line = static_cast<std::uint32_t>(line)});
  return *known_.insert(static_cast<std::uint32_t>(files_->size() - 1)).first;
}

Use& UseMerger::use(std::vector<Use>& uses, std::uint32_t file) {
  if (file >= positions_.size()) positions_.resize(file + 1);
  std::uint32_t& position = positions_[file];
  if (position >= uses.size() || uses[position].file != file) {
    position = static_cast<std::uint32_t>(uses.size());
    uses.push_back({.file = file});
  }
  return uses[position];
}

void settle_edges(Graph& graph) {
  // By child with a counting sort, which leaves only each task's few parents to compare.
  std::vector<std::size_t> ends = edge_starts(graph);
  std::vector<Edge> sorted(graph.edges.size());
  for (const Edge& edge : graph.edges) sorted[ends[edge.child]++] = edge;
  Edge* start = sorted.data();
  for (const std::size_t end : ends) {
    std::sort(start, sorted.data() + end);
    start = sorted.data() + end;
  }
  graph.edges = std::move(sorted);
  graph.edges.erase(std::ranges::unique(graph.edges).begin(), graph.edges.end());
  run_order(graph);
}

void connect(Graph& graph) {
  const std::vector<TaskIndex> writers = file_writers(graph);
  for (TaskIndex task = 0; task < graph.tasks.size(); ++task) {
    for (const Use& use : graph.tasks[task].uses) {
      const TaskIndex writer = writers[use.file];
      if (use.reads && writer < several_writers && writer != task) graph.edges.push_back({task, writer});
    }
  }
  settle_edges(graph);

  std::vector<std::string> shared;
  for (std::size_t file = 0; file < writers.size(); ++file) {
    if (writers[file] == several_writers) shared.push_back(graph.files[file].name);
  }
  if (!shared.empty()) {
    graph.warnings.push_back(fmt::format(
        R"(In {}, several tasks write "{}"{}. That implies no order, and such tasks run one at a time.)", graph.name,
        shared.front(), shared.size() == 1 ? "" : " and " + os::counted(shared.size() - 1, "other file")));
  }
}

void check_edge_count(double edges) {
  constexpr std::size_t most = limits::job_bytes / sizeof(Edge) / 2;
  if (edges > static_cast<double>(most)) {
    refuse("The workflow would have more than {}, which is the limit. Put one task between the two large groups.",
           os::counted(most, "edge"));
  }
}

}  // namespace taskbag::workflow
