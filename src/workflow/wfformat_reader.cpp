#include "workflow/wfformat_reader.h"

#include <algorithm>
#include <array>
#include <deque>
#include <tuple>
#include <utility>

#include "workflow/amounts.h"
#include "workflow/declared_edges.h"
#include "workflow/graph_builder.h"
#include "workflow/json_events.h"

namespace taskbag::workflow {

namespace {

using Kind = JsonEvent::Kind;

// The parts of a document that matter. A "use" is a file within a task, and a "run" is a task's measurements.
// clang-format off
enum class Part : std::uint8_t {
  outside, document, workflow, specification, execution, tasks, task, parents, children, inputs, outputs, uses, use,
  files, file, runs, run, name, other
};
// clang-format on

struct Nesting {
  Part outer;
  std::string_view key;
  Kind kind;
  Part inner;
};

constexpr auto nestings = std::to_array<Nesting>({
    {Part::parents, "", Kind::scalar, Part::name},
    {Part::children, "", Kind::scalar, Part::name},
    {Part::inputs, "", Kind::scalar, Part::name},
    {Part::outputs, "", Kind::scalar, Part::name},
    {Part::task, "parents", Kind::list, Part::parents},
    {Part::task, "children", Kind::list, Part::children},
    {Part::task, "inputFiles", Kind::list, Part::inputs},
    {Part::task, "outputFiles", Kind::list, Part::outputs},
    {Part::task, "files", Kind::list, Part::uses},
    {Part::tasks, "", Kind::object, Part::task},
    {Part::uses, "", Kind::object, Part::use},
    {Part::files, "", Kind::object, Part::file},
    {Part::runs, "", Kind::object, Part::run},
    {Part::outside, "", Kind::object, Part::document},
    {Part::document, "workflow", Kind::object, Part::workflow},
    {Part::workflow, "jobs", Kind::list, Part::tasks},
    {Part::workflow, "tasks", Kind::list, Part::tasks},
    {Part::workflow, "specification", Kind::object, Part::specification},
    {Part::workflow, "execution", Kind::object, Part::execution},
    {Part::specification, "tasks", Kind::list, Part::tasks},
    {Part::specification, "files", Kind::list, Part::files},
    {Part::execution, "tasks", Kind::list, Part::runs},
});

struct Measurements {
  std::optional<double> runtime;
  std::uint32_t cores = 0;
  std::uint32_t memory_mib = 0;
};

// The scalars of one task, file or run.
struct Record {
  std::string id, name, path, link;
  std::optional<std::uint64_t> size;
  Measurements measured;
  std::uint32_t line = 0;
};

// "mProject_ID0000012" is a task of the step "mProject", and "split[text=a]" one of "split".
std::string_view step_of(std::string_view name) {
  std::string_view step = name.substr(0, name.find('['));
  step = step.substr(0, step.find_last_not_of("0123456789") + 1);
  if (step.ends_with("_ID")) step.remove_suffix(2);
  step = step.substr(0, step.find_last_not_of("_- ") + 1);
  return step.empty() ? "task" : step;
}

class WfFormatReader final : public JsonVisitor {
 public:
  explicit WfFormatReader(const std::filesystem::path& file) : file_(file), graph_(empty_graph(file)) {}

  // Whether a key has shown that this is JSON, and none that it is a workflow of another format.
  bool is_recognised() const { return has_key_ && !is_foreign_; }

  void visit(const JsonEvent& event) override {
    const Part outer = path_.back();
    if (outer == Part::document) note_top_key(event.key);
    if (event.kind == Kind::null) return;
    const Part part = outer == Part::other ? outer : part_of(event);
    if (part == Part::name) {
      add_name(outer, event);
    } else if (part != Part::other) {
      enter(part, event);
    } else if (outer == Part::task || outer == Part::run || outer == Part::use || outer == Part::file) {
      read_field(event, outer == Part::use ? use_ : record_);
    }
    if (event.kind != Kind::scalar) path_.push_back(part);
  }

  void leave() override {
    const Part part = path_.back();
    path_.pop_back();
    if (part == Part::task) end_task();
    if (part == Part::use) end_use();
    if (part == Part::run) runs_.push_back({std::move(record_.id), record_.measured, record_.line});
    if (part == Part::file) {
      const std::uint32_t file = add_file(record_.id, record_.line);
      sizes_.resize(graph_.files.size());
      sizes_[file] = record_.size;
    }
  }

  Graph finish() {
    if (!has_tasks_) {
      refuse(Place{file_, 1}, R"(this JSON is not WfFormat: it has neither "workflow.specification.tasks" nor )"
                              R"("workflow.tasks". Name a workflow file.)");
    }
    graph_.directory = std::filesystem::current_path();
    const TaskIds ids = choose_ids();
    ids.check();
    std::exchange(edges_, {}).add_to(graph_, ids);
    join_runs(ids);
    sizes_.resize(graph_.files.size());
    for (TaskIndex index = 0; index < graph_.tasks.size(); ++index) {
      Task& task = graph_.tasks[index];
      task.runtime = measured_[index].runtime;
      task.recipe = recipe_for(task, measured_[index]);
      for (Use& use : task.uses) use.size = use.size ? use.size : sizes_[use.file];
    }
    amounts_.warn(graph_);
    connect(graph_);
    return std::move(graph_);
  }

 private:
  struct Run {
    std::string id;
    Measurements measured;
    std::uint32_t line = 0;
  };

  void note_top_key(std::string_view key) {
    has_key_ = true;
    if (key == "steps" || key == "pegasus" || key == "jobs") is_foreign_ = !has_tasks_;
  }

  Part part_of(const JsonEvent& event) const {
    for (const Nesting& nesting : nestings) {
      if (nesting.outer != path_.back() || nesting.key != event.key) continue;
      if (nesting.kind == event.kind) return nesting.inner;
      const char* wanted =
          nesting.kind == Kind::list ? "a list" : (nesting.kind == Kind::object ? "an object" : "text");
      reject(event.line, fmt::format("{} must be {}. Correct it.",
                                     event.key.empty() ? "each item" : fmt::format(R"("{}")", event.key), wanted));
    }
    return Part::other;
  }

  // A whole file may be one line, so the message also has the path of the task or run.
  [[noreturn]] void reject(std::size_t line, std::string_view problem) const {
    const auto is_in = [&](Part part) { return std::ranges::count(path_, part) > 0; };
    std::string where;
    if (is_in(Part::tasks)) where = fmt::format("in tasks[{}], ", graph_.tasks.size());
    if (is_in(Part::runs)) where = fmt::format("in execution.tasks[{}], ", runs_.size());
    refuse(Place{file_, line}, "{}{}", where, problem);
  }

  void enter(Part part, const JsonEvent& event) {
    if (part == Part::tasks) {
      if (std::exchange(has_tasks_, true)) reject(event.line, "this is a second list of tasks. Remove one.");
      is_foreign_ = false;
      goes_by_id_ = path_.back() == Part::specification;
    }
    if (part == Part::use) use_ = {};
    if (part == Part::task || part == Part::run || part == Part::file) record_ = {};
    if (part == Part::task) edges_.start(static_cast<TaskIndex>(graph_.tasks.size()));
    line_ = event.line;
  }

  void add_name(Part list, const JsonEvent& event) {
    if (list == Part::parents) edges_.add_parent(event.text, event.line);
    if (list == Part::children) edges_.add_child(event.text, event.line);
    if (list == Part::inputs) merger_.use(uses_, add_file(event.text, event.line)).reads = true;
    if (list == Part::outputs) merger_.use(uses_, add_file(event.text, event.line)).writes = true;
  }

  std::uint32_t add_file(std::string_view name, std::size_t line) {
    if (name.empty()) reject(line != 0 ? line : line_, "a file has no name. Give it one.");
    return files_.add(name);
  }

  void read_field(const JsonEvent& event, Record& record) {
    if (record.line == 0) record.line = static_cast<std::uint32_t>(event.line);
    const std::string_view key = event.key;
    if (key == "id") record.id = event.text;
    if (key == "name") record.name = event.text;
    if (key == "path") record.path = event.text;
    if (key == "link") record.link = event.text;
    if (key == "sizeInBytes" || (key == "size" && !record.size)) record.size = amounts_.size(number(event));
    Measurements& measured = record.measured;
    if (key == "runtimeInSeconds" || (key == "runtime" && !measured.runtime)) {
      measured.runtime = amounts_.runtime(number(event));
    }
    const auto count = [&](double unit) { return static_cast<std::uint32_t>(whole(number(event) / unit, 1e9)); };
    if (key == "cores" || key == "coreCount") measured.cores = count(1);
    if (key == "memoryInBytes") measured.memory_mib = count(MiB);
    if (key == "memory") measured.memory_mib = count(KiB);
  }

  double number(const JsonEvent& event) const {
    try {
      return parse_number(event.text, event.key);
    } catch (const Error& error) {
      reject(event.line, error.what());
    }
  }

  void end_use() {
    const bool reads = use_.link == "input" || use_.link == "inout";
    const bool writes = use_.link == "output" || use_.link == "inout";
    if (!reads && !writes) return;
    Use& use = merger_.use(uses_, add_file(use_.path + (use_.name.empty() ? use_.id : use_.name), use_.line));
    use.reads = use.reads || reads;
    use.writes = use.writes || writes;
    if (use_.size) use.size = use_.size;
  }

  void end_task() {
    if (record_.id.empty() && (goes_by_id_ || record_.name.empty())) {
      reject(record_.line != 0 ? record_.line : line_,
             goes_by_id_ ? R"(there is no "id". Give the task one.)" : R"(there is no "name". Give the task one.)");
    }
    if (record_.name.empty()) record_.name = record_.id;
    if (record_.id.empty()) record_.id = record_.name;
    graph_.tasks.push_back({.id = goes_by_id_ ? record_.id : record_.name,
                            .recipe = steps_.add(step_of(record_.name)),
                            .uses = uses_,
                            .line = record_.line});
    if (!goes_by_id_) spare_ids_.push_back(std::move(record_.id));
    measured_.push_back(record_.measured);
    uses_.clear();
  }

  // Before 1.5, references hold names in some files and ids in others. If neither fits, the error is about the
  // likelier.
  TaskIds choose_ids() {
    const auto index = [&] { return TaskIds(graph_, file_, "task"); };
    const auto swap_keys = [&] {
      for (std::size_t task = 0; task < spare_ids_.size(); ++task) graph_.tasks[task].id.swap(spare_ids_[task]);
    };
    TaskIds ids = index();
    if (goes_by_id_ || (ids.are_unique() && edges_.are_all_in(ids))) return ids;
    const bool names_are_unique = ids.are_unique();
    swap_keys();
    ids = index();
    if (!names_are_unique || (ids.are_unique() && edges_.are_all_in(ids))) return ids;
    swap_keys();
    return index();
  }

  void join_runs(const TaskIds& ids) {
    std::vector<std::uint32_t> lines(graph_.tasks.size());
    for (const Run& run : runs_) {
      const TaskIndex task = ids.find(run.id, run.line);
      if (const std::uint32_t first = std::exchange(lines[task], run.line); first != 0) {
        refuse(Place{file_, run.line}, R"(in execution.tasks, the id "{}" is repeated from line {}. Remove one.)",
               run.id, first);
      }
      measured_[task] = run.measured;
    }
  }

  // Until now, the task's `recipe` is its step. Where names form no steps, a recipe for each would fill the memory.
  std::uint32_t recipe_for(const Task& task, const Measurements& measured) {
    constexpr std::uint32_t most_steps = 10'000;
    const std::uint32_t step = std::min(task.recipe, most_steps);
    const auto [entry, fresh] = recipes_.try_emplace({step, measured.cores, measured.memory_mib}, recipes_.size());
    if (fresh) {
      Recipe& recipe = graph_.recipes.emplace_back(
          Recipe{.name = step < most_steps ? step_names_[step].name : "other",
                 .place = {file_, task.line},
                 .obstacle = "is from a WfFormat trace, which records a run but cannot repeat its commands."});
      if (measured.cores > 0) recipe.needs["cores"] = measured.cores;
      if (measured.memory_mib > 0) recipe.needs["memory"] = std::uint64_t{measured.memory_mib} * MiB;
    }
    return entry->second;
  }

  std::string file_;
  Graph graph_;
  FileIndex files_{graph_.files};
  UseMerger merger_;
  DeclaredEdges edges_;
  Amounts amounts_;

  std::vector<Part> path_{Part::outside};
  std::size_t line_ = 1;  // Near the start of the current part.
  Record record_, use_;
  std::vector<Use> uses_;
  bool has_key_ = false;
  bool is_foreign_ = false;
  bool has_tasks_ = false;
  bool goes_by_id_ = false;

  std::vector<File> step_names_;
  FileIndex steps_{step_names_};
  std::deque<std::string> spare_ids_;  // By task, like the next.
  std::deque<Measurements> measured_;
  std::deque<Run> runs_;
  std::vector<std::optional<std::uint64_t>> sizes_;  // By file.
  std::map<std::tuple<std::uint32_t, std::uint32_t, std::uint32_t>, std::uint32_t> recipes_;
};

}  // namespace

std::optional<Graph> read_wfformat(const std::filesystem::path& file, std::string& text) {
  WfFormatReader reader(file);
  try {
    walk_json(text, file, reader);
  } catch (const Error&) {
    if (reader.is_recognised()) throw;
  }
  if (!reader.is_recognised()) return std::nullopt;
  std::string().swap(text);  // It may be as large as the graph.
  return reader.finish();
}

}  // namespace taskbag::workflow
