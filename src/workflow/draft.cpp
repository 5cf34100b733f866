#include "workflow/draft.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "os/text.h"
#include "workflow/command.h"
#include "workflow/http_call.h"
#include "workflow/job_settings.h"
#include "workflow/part_writer.h"
#include "workflow/sub_workflows.h"

namespace taskbag::workflow {

namespace {

pb::Policy make_policy(const Recipe& recipe, const pb::Policy& defaults, bool exclusive) {
  ResourceAmounts needs(recipe.needs.begin(), recipe.needs.end());
  for (const pb::Resource& need : defaults.needs()) needs.emplace(need.name(), need.amount());
  if (needs["cores"] == 0) needs["cores"] = 1;
  pb::Policy policy = policy_needing(needs);
  policy.set_retries(recipe.retries.value_or(defaults.retries()));
  policy.set_timeout(recipe.timeout ? recipe.timeout->count() : defaults.timeout());
  policy.set_exclusive(exclusive || defaults.exclusive());
  return policy;
}

// Of the tasks that have one, unless those take no time at all.
std::optional<double> mean_runtime(const Graph& graph) {
  const double total = total_runtime(graph);
  if (total == 0) return std::nullopt;
  return total / static_cast<double>(
                     std::ranges::count_if(graph.tasks, [](const Task& task) { return task.runtime.has_value(); }));
}

// Turns tasks into steps one by one. Its buffers are reused, so that a task costs next to no allocations.
class Drafter {
 public:
  Drafter(const Graph& graph, pb::Policy defaults, std::optional<double> replay_scale, pb::JobSpec& spec)
      : graph_(graph),
        defaults_(std::move(defaults)),
        replay_scale_(replay_scale),
        spec_(spec),
        writers_(file_writers(graph)),
        row_(graph.parameters.size() + 2) {
    if (replay_scale_) defaults_.clear_needs();
    // A command may name a parameter with a single value without fanning out over it.
    for (const Parameter& parameter : graph.parameters) {
      values_.push_back(parameter.values.size() == 1 ? parameter.values[0] : "");
    }
  }

  std::vector<pb::Tasks> run() {
    PartWriter writer;
    std::string encoded;
    auto edge = graph_.edges.begin();
    const std::optional<double> usual_runtime = mean_runtime(graph_);
    for (TaskIndex index = 0; index < graph_.tasks.size(); ++index) {
      const Task& task = graph_.tasks[index];
      if (recipe_ != &graph_.recipe(task)) start_recipe(graph_.recipe(task));
      fill_step(task, index);
      step_.SerializeToString(&encoded);

      pb::Tasks& part = writer.part();
      std::size_t bytes = append(*part.mutable_steps(), encoded) + append(*part.mutable_policies(), policy_of(task));
      std::size_t parents = 0;
      for (; edge != graph_.edges.end() && edge->child == index; ++edge, ++parents) {
        bytes += append(*part.mutable_parents(), edge->parent);
      }
      bytes += append(*part.mutable_parent_counts(), parents);

      if (usual_runtime) {
        constexpr double longest = 1e10;
        const double seconds = task.runtime.value_or(replay_scale_ ? 0 : *usual_runtime) * replay_scale_.value_or(1);
        part.add_estimates(static_cast<float>(std::min(seconds, longest)));
        bytes += sizeof(float);
      }

      std::size_t command_bytes = 0;
      for (const std::string& argument : step_.command().argv()) command_bytes += argument.size() + 1;
      if (!PartWriter::can_hold(bytes, command_bytes)) {
        at(graph_.place(task), [&] { refuse_large_task(task.id, command_bytes); });
      }
      writer.end_task(bytes);
    }
    return writer.finish();
  }

 private:
  void start_recipe(const Recipe& recipe) {
    recipe_ = &recipe;
    script_.reset();
    if (!recipe.command) return;
    if (recipe.command->words.shell()) script_.emplace(recipe.command->words);
    size_ = CommandBytes(recipe.command->words, row_.size());
    for (const pb::Template::Word& setting : recipe.command->env) size_.add(setting);
  }

  std::uint32_t policy_of(const Task& task) {
    const auto shares_file = [&](const Use& use) { return use.writes && writers_[use.file] == several_writers; };
    const bool exclusive = !replay_scale_ && std::ranges::any_of(task.uses, shares_file);
    std::optional<std::uint32_t>& index = recipe_policies_[task.recipe].at(exclusive ? 1 : 0);
    if (!index) {
      const Recipe plain;
      pb::Policy policy = make_policy(replay_scale_ ? plain : *recipe_, defaults_, exclusive);
      const auto [entry, fresh] = policies_.emplace(policy.SerializeAsString(), policies_.size());
      if (fresh) *spec_.add_policies() = std::move(policy);
      index = entry->second;
    }
    return *index;
  }

  void fill_step(const Task& task, TaskIndex index) {
    step_.set_id(task.id);
    step_.clear_params();
    choose_values(graph_, recipe_->parameters, task.combination, values_);
    for (const std::uint32_t parameter : recipe_->parameters) {
      pb::Parameter& param = *step_.add_params();
      param.set_name(graph_.parameters[parameter].name);
      param.mutable_value()->assign(values_[parameter]);
    }
    pb::Command& command = *step_.mutable_command();
    command.Clear();
    if (replay_scale_) {
      constexpr double longest = 1e16;  // Microseconds: 300 years, which can still be added to a time.
      command.set_sleep(std::llround(std::min(task.runtime.value_or(0) * *replay_scale_ * 1e6, longest)));
    } else {
      fill_files(task, index, command);
      fill_command(*recipe_->command, command);
      for (std::string_view rest = task.arguments; !rest.empty();) command.add_argv()->assign(take_argument(rest));
    }
  }

  void fill_files(const Task& task, TaskIndex index, pb::Command& command) {
    inputs_.clear();
    outputs_.clear();
    for (const Use& use : task.uses) {
      const std::string& name = graph_.files[use.file].name;
      if (use.reads) inputs_.emplace_back(name);
      if (use.writes) outputs_.emplace_back(name);
      if (use.is_stdin) command.set_stdin_file(name);
      if (use.is_stdout) command.set_stdout_file(name);
      if (use.is_stderr) command.set_stderr_file(name);
      if (writers_[use.file] == several_writers) command.add_shared_files(name);
      // A task that alone reads and writes a file may be the one that creates it.
      const bool may_lack = use.optional || writers_[use.file] == index;
      if (use.reads) *(may_lack ? command.add_optional_inputs() : command.add_inputs()) = name;
      if (use.writes) *(use.optional ? command.add_optional_outputs() : command.add_outputs()) = name;
      if (use.writes) spec_.set_has_outputs(true);
    }
  }

  void fill_command(const Command& pattern, pb::Command& command) {
    for (std::size_t i = 0; i < values_.size(); ++i) row_[i] = Values(&values_[i], 1);
    row_[values_.size()] = inputs_;
    row_.back() = outputs_;
    // Only a guard for memory: a script passes each value once, and so can be far smaller than this.
    if (const std::size_t bytes = size_.with(row_); bytes > 4 * PartWriter::task_bytes) {
      at(recipe_->place, [&] { refuse_large_task(step_.id(), bytes); });
    }
    if (pattern.is_call) {
      *command.mutable_http() = expand_call(pattern.words, row_);
      at(recipe_->place, [&] { check_call_of(step_); });
      if (!outputs_.empty()) command.mutable_stdout_file()->assign(outputs_.front());
      if (outputs_.size() > 1)
        refuse(recipe_->place, "{} has one reply, and so one output. Remove the rest.", step_.id());
    } else if (script_) {
      script_->expand("-ec", row_, command);
    } else {
      expand_arguments(pattern.words, row_, command);
    }
    for (const pb::Template::Word& setting : pattern.env) expand_word(setting, row_, *command.add_env());
    if (command.argv().empty() && !pattern.is_call)
      refuse(recipe_->place, "{} has an empty command. Name a program.", step_.id());
  }

  const Graph& graph_;
  pb::Policy defaults_;
  std::optional<double> replay_scale_;
  pb::JobSpec& spec_;
  std::vector<TaskIndex> writers_;
  std::map<std::string, std::uint32_t> policies_;  // By their encoding.

  const Recipe* recipe_ = nullptr;
  std::vector<std::array<std::optional<std::uint32_t>, 2>> recipe_policies_{
      graph_.recipes.size()};  // Shared and exclusive.
  std::optional<ShellScript> script_;
  CommandBytes size_{{}, 0};

  pb::Step step_;
  std::vector<std::string_view> values_, inputs_, outputs_;
  std::vector<Values> row_;
};

void check_programs(const Graph& graph) {
  for (const Task& task : graph.tasks) {
    if (const Recipe& recipe = graph.recipe(task); !recipe.command) {
      refuse(graph.place(task), "{} {} To run each task as a sleep of its recorded runtime instead, add --replay 1.",
             task.id, recipe.obstacle);
    }
  }
}

void warn_of_unknown_runtimes(const Graph& graph, Draft& draft) {
  const auto unknown = std::ranges::count_if(graph.tasks, [](const Task& task) { return !task.runtime; });
  if (unknown == 0) return;
  draft.warnings.push_back(fmt::format("{} records no runtime for {}, which the replay gives no time.", graph.name,
                                       os::counted(static_cast<std::uint64_t>(unknown), "task")));
}

}  // namespace

Draft draft_workflow(const Graph& graph, const pb::Policy& defaults, std::optional<double> replay_scale,
                     Origin origin) {
  if (has_sub_workflows(graph)) return draft_workflow(flatten(graph), defaults, replay_scale, origin);
  if (replay_scale && (!std::isfinite(*replay_scale) || *replay_scale < 0)) {
    refuse("{} is not a scale for --replay. Write 1 for the recorded pace, or 0.01 to go faster.", *replay_scale);
  }
  Draft draft{.warnings = graph.warnings};
  if (replay_scale) {
    warn_of_unknown_runtimes(graph, draft);
  } else {
    check_programs(graph);
    if (origin == Origin::here) draft.staged_inputs = locate_inputs(graph);
    if (graph.webhook) *draft.spec.mutable_webhook() = *graph.webhook;
  }
  draft.spec.set_name(graph.name);
  draft.spec.set_directory(graph.directory);
  for (const Parameter& parameter : graph.parameters) draft.spec.add_columns(parameter.name);
  draft.parts = Drafter(graph, defaults, replay_scale, draft.spec).run();
  if (graph.tasks.empty()) {
    *draft.spec.add_policies() = make_policy({}, {}, false);
    draft.warnings.push_back(graph.name + " has no tasks.");
  }
  return draft;
}

}  // namespace taskbag::workflow
