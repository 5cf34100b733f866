#include "workflow/yaml_reader.h"

#include <algorithm>
#include <set>
#include <utility>

#include "workflow/command.h"
#include "workflow/directory_inputs.h"
#include "workflow/graph_builder.h"
#include "workflow/part_writer.h"
#include "workflow/yaml_steps.h"

namespace taskbag::workflow {

namespace {

namespace fs = std::filesystem;

double combinations(const Graph& graph, const std::vector<std::uint32_t>& parameters) {
  constexpr double plenty = 1e18;  // Past every limit, yet finite, so that a factor of zero still gives zero.
  double count = 1;
  for (const std::uint32_t parameter : parameters) {
    count = std::min(count * static_cast<double>(graph.parameters[parameter].values.size()), plenty);
  }
  return count;
}

double mean_bytes(const Parameter& parameter) {
  return static_cast<double>(parameter.values.bytes()) / std::max(static_cast<double>(parameter.values.size()), 1.0);
}

double mean_bytes(const Graph& graph, const pb::Template::Word& word) {
  double bytes = 2;  // For its tag and length.
  for (const pb::Template::Piece& piece : word.pieces()) {
    bytes += static_cast<double>(piece.text().size());
    if (piece.has_column() && piece.column() < graph.parameters.size()) {
      bytes += mean_bytes(graph.parameters[piece.column()]);
    }
  }
  return bytes;
}

// The least that its tasks take on average, without their files.
double mean_bytes(const Graph& graph, const Recipe& recipe) {
  auto bytes = static_cast<double>(recipe.name.size());
  for (const std::uint32_t parameter : recipe.parameters) {
    bytes += static_cast<double>(graph.parameters[parameter].name.size()) + mean_bytes(graph.parameters[parameter]);
  }
  if (!recipe.command) return bytes;
  return bytes + static_cast<double>(CommandBytes(recipe.command->words, graph.parameters.size() + 2).text);
}

// Refuses a fan-out that is too large before any of it is made. Returns the number of tasks.
std::size_t count_tasks(const Graph& graph, const std::vector<StepOutline>& steps) {
  double tasks = 0;
  double bytes = 0;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const double count = combinations(graph, graph.recipes[i].parameters);
    tasks += count;
    bytes += count * mean_bytes(graph, graph.recipes[i]);
    for (const PathPattern& path : steps[i].paths) {
      bytes += count * combinations(graph, path.spread) * mean_bytes(graph, path.word);
    }
    at(graph.recipes[i].place, [&] { check_job_size(tasks, bytes); });
  }
  return static_cast<std::size_t>(tasks);
}

// Makes the tasks of one step after another.
class FanOut {
 public:
  FanOut(Graph& graph, std::size_t tasks) : graph_(graph), files_(graph.files, tasks) { graph.tasks.reserve(tasks); }

  void add_step(std::uint32_t index, const StepOutline& step) {
    const Recipe& recipe = graph_.recipes[index];
    const auto count = static_cast<std::uint32_t>(combinations(graph_, recipe.parameters));
    for (std::uint32_t combination = 0; combination < count; ++combination) {
      Task& task =
          graph_.tasks.emplace_back(Task{.recipe = index, .combination = combination, .runtime = step.runtime});
      choose_values(graph_, recipe.parameters, combination, values_);
      task.id = make_id(recipe);
      task.uses.reserve(step.paths.size());
      for (const PathPattern& path : step.paths) add_uses(path, task);
      check_in_place(task);
    }
  }

 private:
  // The backslashes keep ids unique whatever the values hold.
  const std::string& make_id(const Recipe& recipe) {
    text_ = recipe.name;
    for (const std::uint32_t parameter : recipe.parameters) {
      text_ += parameter == recipe.parameters.front() ? '[' : ',';
      text_.append(graph_.parameters[parameter].name).append("=");
      for (const char c : values_[parameter]) {
        if (c == ',' || c == '\\') text_ += '\\';
        text_ += c;
      }
    }
    if (!recipe.parameters.empty()) text_ += ']';
    return text_;
  }

  void add_uses(const PathPattern& path, Task& task) {
    const auto count = static_cast<std::size_t>(combinations(graph_, path.spread));
    for (std::size_t combination = 0; combination < count; ++combination) {
      choose_values(graph_, path.spread, combination, values_);
      text_.clear();
      for (const pb::Template::Piece& piece : path.word.pieces()) {
        text_ += piece.has_column() ? values_[piece.column()] : std::string_view(piece.text());
      }
      if (text_.empty()) refuse(place(task, path.line), "{} has a file with an empty name. Give it one.", task.id);
      bytes_ += static_cast<double>(text_.size());
      check_job_size(0, bytes_);
      normalise(text_);
      const std::uint32_t file = files_.add(text_, path.line);
      writers_.resize(graph_.files.size(), no_writer);
      if (path.is_output) claim(file, task, path.line);
      task.uses.push_back({.file = file, .reads = !path.is_output, .writes = path.is_output});
    }
  }

  // Edges follow from equal names, so each file gets one spelling.
  void normalise(std::string& name) const {
    const bool plain = name.find("./") == std::string::npos && name.find("//") == std::string::npos &&
                       !name.starts_with('/') && !name.ends_with('/') && !name.ends_with('.');
    if (plain) return;
    const fs::path inside = (graph_.directory / name).lexically_normal().lexically_relative(graph_.directory);
    name = *inside.begin() == ".." ? fs::path(name).lexically_normal() : inside;
    if (name.size() > 1 && name.ends_with('/')) name.pop_back();
  }

  void claim(std::uint32_t file, const Task& task, std::size_t line) {
    const TaskIndex writer = std::exchange(writers_[file], current());
    if (writer == no_writer || writer == current()) return;
    const Task& other = graph_.tasks[writer];
    refuse(place(task, line), R"(both {} and {} write "{}". {})", other.id, task.id, graph_.files[file].name,
           other.recipe == task.recipe ? "Put each parameter of \"for_each:\" in the file's name."
                                       : "Give each its own file.");
  }

  void check_in_place(const Task& task) const {
    for (const Use& use : task.uses) {
      if (!use.reads || writers_[use.file] != current()) continue;
      refuse(graph_.recipe(task).place, R"({} has "{}" as both an input and an output. Write to another file.)",
             task.id, graph_.files[use.file].name);
    }
  }

  TaskIndex current() const { return static_cast<TaskIndex>(graph_.tasks.size() - 1); }
  Place place(const Task& task, std::size_t line) const { return {graph_.recipe(task).place.file, line}; }

  Graph& graph_;
  FileIndex files_;
  std::vector<TaskIndex> writers_;
  std::vector<std::string_view> values_;
  std::string text_;
  double bytes_ = 0;
};

// `starts` has each step's first task, and then the end.
void add_declared_edges(Graph& graph, const std::vector<StepOutline>& steps, const std::vector<TaskIndex>& starts) {
  for (std::size_t step = 0; step < steps.size(); ++step) {
    const auto children = static_cast<double>(starts[step + 1] - starts[step]);
    if (children == 0) continue;
    std::vector<std::uint32_t> pending = steps[step].after;
    std::set<std::uint32_t> seen;
    while (!pending.empty()) {
      const std::uint32_t before = pending.back();
      pending.pop_back();
      if (!seen.insert(before).second) continue;
      const TaskIndex parents = starts[before + 1] - starts[before];
      // A step without tasks still hands on its own place in the order.
      if (parents == 0) std::ranges::copy(steps[before].after, std::back_inserter(pending));
      at(graph.recipes[step].place,
         [&] { check_edge_count(static_cast<double>(graph.edges.size()) + (children * parents)); });
      for (TaskIndex child = starts[step]; child < starts[step + 1]; ++child) {
        for (TaskIndex parent = starts[before]; parent < starts[before + 1]; ++parent) {
          graph.edges.push_back({child, parent});
        }
      }
    }
  }
}

std::vector<TaskIndex> add_tasks(Graph& graph, const std::vector<StepOutline>& steps) {
  FanOut fan_out(graph, count_tasks(graph, steps));
  std::vector<TaskIndex> starts{0};
  for (std::uint32_t step = 0; step < steps.size(); ++step) {
    fan_out.add_step(step, steps[step]);
    starts.push_back(static_cast<TaskIndex>(graph.tasks.size()));
  }
  return starts;
}

}  // namespace

Graph read_yaml(const fs::path& file, const YamlNode& root) { return read_yaml(file, root, directory_of(file)); }

Graph read_yaml(const fs::path& file, const YamlNode& root, fs::path directory) {
  Graph graph = empty_graph(file);
  graph.directory = std::move(directory);
  const std::vector<StepOutline> steps = read_steps(file, root, graph);
  add_declared_edges(graph, steps, add_tasks(graph, steps));
  connect(graph);
  connect_directories(graph);
  return graph;
}

}  // namespace taskbag::workflow
