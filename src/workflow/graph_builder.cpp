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

void settle_edges(Graph& graph) {
  std::ranges::sort(graph.edges);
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
