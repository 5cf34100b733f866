#include "workflow/sub_workflows.h"

#include <algorithm>
#include <map>

#include "workflow/graph_builder.h"
#include "workflow/part_writer.h"

namespace taskbag::workflow {

namespace {

// A few small files that use each other many times make a great many tasks, so they are counted before any is made.
double count_tasks(const Graph& graph, std::map<const Graph*, double>& counted) {
  if (const auto known = counted.find(&graph); known != counted.end()) return known->second;
  double count = 0;
  for (const Task& task : graph.tasks) {
    const auto& inner = graph.recipe(task).sub_workflow;
    count += inner ? count_tasks(*inner, counted) : 1;
  }
  return counted[&graph] = count;
}

// The tasks that a node starts and ends with.
struct Ends {
  std::vector<TaskIndex> first;
  std::vector<TaskIndex> last;
};

class Flattener {
 public:
  explicit Flattener(Graph& flat) : flat_(&flat), files_(flat.files) {}

  // The reader limits the depth.
  Ends add(const Graph& graph, const std::string& prefix) {
    const std::uint32_t first_recipe = adopt(graph);
    std::vector<Ends> nodes;
    for (const Task& task : graph.tasks) {
      const auto& inner = graph.recipe(task).sub_workflow;
      nodes.push_back(inner ? add(*inner, prefix + task.id + "/") : add_task(graph, task, prefix, first_recipe));
    }
    std::vector<bool> has_parent(nodes.size());
    std::vector<bool> has_child(nodes.size());
    for (const Edge& edge : graph.edges) {
      has_parent[edge.child] = true;
      has_child[edge.parent] = true;
      join(nodes[edge.parent].last, nodes[edge.child].first);
    }
    Ends ends;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (!has_parent[i]) std::ranges::copy(nodes[i].first, std::back_inserter(ends.first));
      if (!has_child[i]) std::ranges::copy(nodes[i].last, std::back_inserter(ends.last));
    }
    return ends;
  }

 private:
  // Takes over what all instances of a graph share, and returns the index of its first recipe.
  std::uint32_t adopt(const Graph& graph) {
    const auto [entry, fresh] = first_recipes_.emplace(&graph, flat_->recipes.size());
    if (fresh) {
      for (const Recipe& recipe : graph.recipes) flat_->recipes.emplace_back(recipe).sub_workflow.reset();
      flat_->sources.replicas.insert(graph.sources.replicas.begin(), graph.sources.replicas.end());
      std::ranges::copy(graph.sources.neighbourhoods, std::back_inserter(flat_->sources.neighbourhoods));
      std::ranges::copy(graph.warnings, std::back_inserter(flat_->warnings));
    }
    return entry->second;
  }

  Ends add_task(const Graph& graph, const Task& task, const std::string& prefix, std::uint32_t first_recipe) {
    const auto index = static_cast<TaskIndex>(flat_->tasks.size());
    Task& copy = flat_->tasks.emplace_back(task);
    copy.id = prefix + task.id;
    copy.recipe += first_recipe;
    for (Use& use : copy.uses) {
      const File& file = graph.files[use.file];
      use.file = files_.add(file.name);
      if (file.is_program) flat_->files[use.file].is_program = true;
    }
    return {{index}, {index}};
  }

  void join(const std::vector<TaskIndex>& parents, const std::vector<TaskIndex>& children) {
    check_edge_count(static_cast<double>(flat_->edges.size() + (parents.size() * children.size())));
    for (const TaskIndex child : children) {
      for (const TaskIndex parent : parents) flat_->edges.push_back({child, parent});
    }
  }

  Graph* flat_;
  FileIndex files_;
  std::map<const Graph*, std::uint32_t> first_recipes_;
};

}  // namespace

bool has_sub_workflows(const Graph& graph) {
  return std::ranges::any_of(graph.recipes, [](const Recipe& recipe) { return recipe.sub_workflow != nullptr; });
}

Graph flatten(const Graph& graph) {
  std::map<const Graph*, double> counted;
  check_job_size(count_tasks(graph, counted), 0);
  Graph flat{.name = graph.name, .directory = graph.directory, .parameters = graph.parameters};
  flat.sources.input_directory = graph.sources.input_directory;
  Flattener(flat).add(graph, "");
  std::ranges::sort(flat.edges);
  return flat;
}

}  // namespace taskbag::workflow
