#pragma once

#include <compare>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proto/model.pb.h"
#include "taskbag/ids.h"
#include "taskbag/units.h"
#include "workflow/refusal.h"
#include "workflow/table.h"

// A workflow in memory, whatever format it came in. What many tasks share is stored once, and named by its index.
namespace taskbag::workflow {

struct Graph;

// The templates' columns are the graph's parameters, then the task's inputs, then its outputs.
struct Command {
  pb::Template words;
  std::vector<pb::Template::Word> env;  // NAME=VALUE
  bool is_call = false;                 // The words are those of expand_call().
};

// What the tasks of one step, or the jobs of one program and its profiles, have in common.
struct Recipe {
  std::string name;
  Place place;
  std::optional<Command> command;
  std::string obstacle;  // Why there is neither a command nor a sub-workflow, as the rest of a sentence about the task.
  std::shared_ptr<const Graph> sub_workflow;
  std::map<std::string, std::uint64_t> needs;  // "cores", "memory" in bytes, "gpus", or a name of the user's.
  std::optional<std::uint32_t> retries;
  std::optional<Duration> timeout;
  std::vector<std::uint32_t> parameters;  // It has a task for each combination of their values.
};

struct File {
  std::string name;
  std::uint32_t line = 0;  // Where it is first named, if that is known more exactly than its task's place.
  bool is_program = false;
};

struct Use {
  std::uint32_t file = 0;
  bool reads : 1 = false;
  bool writes : 1 = false;
  bool optional : 1 = false;  // The file may be absent.
  bool transfer : 1 = true;   // An output that is to be delivered.
  bool is_stdin : 1 = false;
  bool is_stdout : 1 = false;
  bool is_stderr : 1 = false;
  std::optional<std::uint64_t> size;  // In bytes. The uses of one file may disagree.
};

struct Task {
  std::string id;
  std::uint32_t recipe = 0;
  std::uint32_t combination = 0;  // Of the recipe's parameters, with the last varying fastest.
  std::optional<double> runtime;  // In seconds. Zero is a measurement.
  std::vector<Use> uses;
  std::string arguments;   // They follow the recipe's words, and each ends with a NUL.
  std::uint32_t line = 0;  // Where it stands, if it is not made from its recipe alone.
};

struct Edge {
  TaskIndex child = 0;
  TaskIndex parent = 0;

  auto operator<=>(const Edge&) const = default;
};

struct Parameter {
  std::string name;
  Cells values;
};

// Where to look for the inputs that no task makes.
struct InputSources {
  std::optional<std::filesystem::path> input_directory;
  std::map<std::string, std::vector<std::string>> replicas;  // Absolute paths or URLs, the best first.
  std::vector<std::filesystem::path> neighbourhoods;         // The directories of the workflow's files.
};

struct Graph {
  std::string name;                 // The file's stem.
  std::filesystem::path directory;  // Where the tasks run. It is absolute.
  std::vector<Parameter> parameters;
  std::vector<Recipe> recipes;
  std::vector<File> files;
  std::vector<Task> tasks;  // In the file's order, which is not a run order. A sub-workflow is one task.
  std::vector<Edge> edges;  // Declared and implied: sorted, each once, and without a cycle.
  InputSources sources;
  std::optional<pb::HttpCall> webhook;
  std::vector<std::string> warnings;

  const Recipe& recipe(const Task& task) const { return recipes[task.recipe]; }
  Place place(const Task& task) const {
    return {recipe(task).place.file, task.line != 0 ? task.line : recipe(task).place.line};
  }
};

// Sets `values[p]` for each p in `parameters`, to its value in one of their combinations, such as a task's.
void choose_values(const Graph& graph, const std::vector<std::uint32_t>& parameters, std::size_t combination,
                   std::vector<std::string_view>& values);

// Removes the first of a task's arguments from `arguments`, and returns it.
std::string_view take_argument(std::string_view& arguments);

// Who writes each file.
inline constexpr TaskIndex no_writer = ~TaskIndex{0};
inline constexpr TaskIndex several_writers = no_writer - 1;
std::vector<TaskIndex> file_writers(const Graph& graph);

// Where each task's edges start, once they are sorted. The last entry is the end.
std::vector<std::size_t> edge_starts(const Graph& graph);
// Parents come before their children. Refuses a cycle, and names its tasks.
std::vector<TaskIndex> run_order(const Graph& graph);

// In seconds. An unknown runtime counts as zero.
double total_runtime(const Graph& graph);
double critical_path(const Graph& graph);

}  // namespace taskbag::workflow
