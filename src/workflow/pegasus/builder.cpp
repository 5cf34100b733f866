#include "workflow/pegasus/builder.h"

#include <unistd.h>

#include <algorithm>

#include "os/hash.h"
#include "workflow/input_file.h"
#include "workflow/placeholders.h"
#include "workflow/spelling.h"

namespace taskbag::workflow::pegasus {

namespace fs = std::filesystem;

void Job::clear() {
  arguments.clear();
  profiles.clear();
  runtime.reset();
  mentions.clear();
}

void Job::redirect(std::string_view stream, std::string_view file) {
  Use use{.is_stdin = stream == "stdin", .is_stdout = stream == "stdout", .is_stderr = stream == "stderr"};
  use.reads = use.is_stdin;
  use.writes = use.is_stdout || use.is_stderr;
  mentions.push_back({.name = {.name = std::string(file)}, .use = use});
}

bool set_link(Use& use, std::string_view link) {
  use.reads = link == "input" || link == "inout";
  use.writes = link == "output" || link == "inout" || link == "checkpoint";
  if (link == "checkpoint") use.optional = true;
  return use.reads || use.writes || link == "none";
}

std::optional<std::uint64_t> size_from_metadata(std::string_view text) {
  const std::string_view digits = trim(text);
  const bool is_size =
      !digits.empty() && digits.size() < 19 && digits.find_first_not_of("0123456789") == std::string_view::npos;
  return is_size ? std::optional(std::stoull(std::string(digits))) : std::nullopt;
}

Builder::Builder(const fs::path& file, Hierarchy& hierarchy)
    : file_(file), folder_(directory_of(file)), hierarchy_(hierarchy), graph_(empty_graph(file)), files_(graph_.files) {
  graph_.directory = fs::current_path();
  graph_.sources.neighbourhoods = {folder_};
}

void Builder::add_job(Job& job) {
  if (job.id.empty()) refuse("this job has no id. Give it one.");
  Kind kind{.type = job.type, .name = job.name, .states_runtime = job.runtime.has_value()};
  const std::optional<double> profiled = take_runtime(job.profiles);
  kind.profiles = std::move(job.profiles);
  uses_.clear();
  for (const Mention& mention : job.mentions) {
    add_use(uses_, mention, job.name);
    if (mention.for_planning) kind.planning_files.push_back(mention.name.name);
  }
  Task& task = graph_.tasks.emplace_back(Task{.id = job.id,
                                              .runtime = job.runtime ? job.runtime : profiled,
                                              .uses = uses_,
                                              .line = static_cast<std::uint32_t>(job.line)});
  if (job.type == JobType::program) {  // The arguments of the others are for Pegasus's planner.
    std::optional<std::string> arguments = split_arguments(job.arguments);
    kind.has_open_quote = !arguments;
    if (arguments) task.arguments = std::move(*arguments);
  }
  const auto [entry, fresh] = recipes_.try_emplace(std::move(kind), recipes_.size());
  if (fresh) graph_.recipes.push_back({.name = job.name.name, .place = {file_, job.line}});
  task.recipe = entry->second;
}

void Builder::add_use(std::vector<Use>& uses, const Mention& mention, const Transformation& job) {
  const Use& stated = mention.use;
  if (!stated.reads && !stated.writes) return;
  if (mention.is_program && !stated.writes && mention.name.name == job.name) return;  // The job's own program.
  if (mention.name.name.empty()) refuse("this job uses a file that has no name. Give it one.");
  Use& use = merger_.use(uses, files_.add(mention.name.name));
  use.reads = use.reads || stated.reads;
  use.writes = use.writes || stated.writes;
  use.optional = use.optional || stated.optional;
  use.transfer = use.transfer && stated.transfer;
  use.is_stdin = use.is_stdin || stated.is_stdin;
  use.is_stdout = use.is_stdout || stated.is_stdout;
  use.is_stderr = use.is_stderr || stated.is_stderr;
  if (stated.size) use.size = stated.size;
  if (mention.is_program && !std::exchange(graph_.files[use.file].is_program, true))
    used_programs_.insert(mention.name);
}

void Builder::forbid_running(std::string problem) {
  graph_.warnings.push_back(problem);
  problem_ = std::move(problem);
}

Graph Builder::finish(const Hierarchy::Paths& catalogs, Catalog outer) {
  {
    const TaskIds ids(graph_, file_, "job");
    ids.check();
    std::exchange(edges_, {}).add_to(graph_, ids);
  }
  load_catalogs(catalogs, std::move(outer));
  std::vector<const Kind*> kinds(recipes_.size());
  for (const auto& [kind, index] : recipes_) kinds[index] = &kind;
  std::vector<Additions> additions;
  additions.reserve(graph_.recipes.size());
  for (Recipe& recipe : graph_.recipes) {
    additions.push_back(at(recipe.place, [&] { return complete(*kinds[additions.size()], recipe); }));
  }
  for (Task& task : graph_.tasks) extend(task, additions[task.recipe], kinds[task.recipe]->name);
  add_replicas();

  amounts_.warn(graph_);
  if (!unreadable_profiles_.empty()) {
    graph_.warnings.push_back(
        fmt::format("{} has profiles that are not plain amounts ({}), which are ignored.", graph_.name,
                    quoted_list(std::vector(unreadable_profiles_.begin(), unreadable_profiles_.end()))));
  }
  if (hierarchy_.options().files_imply_edges) {
    connect(graph_);
  } else {
    settle_edges(graph_);
  }
  return std::move(graph_);
}

// A catalog that cannot be read stops a run that needs it, but not a plan.
void Builder::load_catalogs(const Hierarchy::Paths& catalogs, Catalog outer) {
  std::vector<std::string> errors;
  for (const fs::path& file : catalogs) {
    try {
      read_yaml_catalog(file, catalog_);
    } catch (const Error& error) {
      errors.emplace_back(error.what());
    }
  }
  Catalog usual;
  std::ranges::move(usual.add_files(folder_), std::back_inserter(errors));
  if (folder_ != graph_.directory) std::ranges::move(usual.add_files(graph_.directory), std::back_inserter(errors));
  if (catalogs.empty()) {
    catalog_.add(std::move(usual));
  } else {
    catalog_.inherit(std::move(usual));
  }
  catalog_.inherit(std::move(outer));
  if (!errors.empty()) catalog_error_ = errors.front();
  std::ranges::move(errors, std::back_inserter(graph_.warnings));
}

Builder::Additions Builder::complete(const Kind& kind, Recipe& recipe) {
  Additions additions;
  Profiles profiles = overlay(profiles_, kind.profiles);
  additions.default_runtime = take_runtime(profiles);
  if (kind.type == JobType::program) {
    std::vector<Location> found = catalog_.find_program(kind.name, hierarchy_.options().site);
    recipe.obstacle = obstacle_to_program(kind, found);
    if (found.size() == 1) {
      if (!kind.states_runtime) additions.runtime = take_runtime(found.front().profiles);
      profiles = overlay(std::move(profiles), found.front().profiles);
    }
    if (const auto needed = catalog_.requirements.find(kind.name); needed != catalog_.requirements.end()) {
      additions.mentions = needed->second;
    }
    if (recipe.obstacle.empty()) {
      *recipe.command.emplace().words.add_words() = literal_word(program_path(found.front(), additions));
    }
  } else if (kind.type == JobType::sub_workflow) {
    find_sub_workflow(kind, recipe);
  } else {
    recipe.obstacle = "is an HTCondor DAG, which taskbag cannot run.";
  }
  apply_profiles(profiles, recipe, unreadable_profiles_);
  return additions;
}

std::string Builder::obstacle_to_program(const Kind& kind, const std::vector<Location>& found) const {
  if (!problem_.empty()) return "cannot run. " + problem_;
  if (found.empty()) {
    return fmt::format(R"(runs "{}", but no catalog says where that program is. {})", kind.name.label(),
                       catalog_error_.empty()
                           ? "Name it in the workflow, or in transformations.yml or tc.txt beside it."
                           : catalog_error_);
  }
  const std::string& address = found.front().address;
  std::string problem;
  if (found.size() > 1) {
    problem = fmt::format(R"(which several sites have, such as "{}". Choose one with --site.)", found.front().site);
  } else if (!found.front().container.empty()) {
    problem = fmt::format(R"(which is to run in the container "{}", and taskbag starts none. Remove "container" from )"
                          "its entry to run the worker's own, or name a script that starts the container.",
                          found.front().container);
  } else if (address.find("${") != std::string::npos) {
    problem = fmt::format("whose address {} names a variable that is not set. Set it.", address);
  } else if (!address.starts_with('/')) {
    problem = fmt::format("which is at {}, and taskbag fetches nothing. Give it a local path.", address);
  } else if (kind.has_open_quote) {
    problem = "with a quote in its arguments that is never closed. Close it.";
  }
  return problem.empty() ? problem : fmt::format(R"(runs "{}", {})", kind.name.label(), problem);
}

// A program that is not installed need not be executable where it lies. Then a copy runs, one for each content.
std::string Builder::program_path(const Location& program, Additions& additions) {
  const char* path = program.address.c_str();
  std::error_code error;
  if (program.installed || ::access(path, X_OK) == 0 || ::access(path, R_OK) != 0 ||
      !fs::is_regular_file(path, error)) {
    return path;
  }
  std::string& copy = program_copies_[path];
  if (copy.empty()) {
    copy = fmt::format(".taskbag-programs/{:016x}/{}", os::hash(read_bytes(path)), fs::path(path).filename().native());
    graph_.sources.replicas[copy] = {path};
  }
  additions.mentions.push_back({.name = {.name = copy}, .use = {.reads = true}, .is_program = true});
  return copy;
}

std::optional<fs::path> Builder::find_file(const std::string& name) const {
  const ReadOptions& options = hierarchy_.options();
  std::vector<fs::path> candidates;
  if (options.input_directory) candidates.push_back(*options.input_directory / name);
  std::ranges::move(catalog_.find_replicas(name, options.site), std::back_inserter(candidates));
  candidates.push_back(folder_ / name);
  std::error_code error;
  const auto file = std::ranges::find_if(candidates, [&](auto& path) { return fs::is_regular_file(path, error); });
  return file == candidates.end() ? std::nullopt : std::optional(fs::canonical(*file));
}

void Builder::find_sub_workflow(const Kind& kind, Recipe& recipe) {
  const std::optional<fs::path> file = find_file(recipe.name);
  if (!file) {
    recipe.obstacle = fmt::format(R"(is the sub-workflow "{}", which is neither a replica nor beside this file. )"
                                  "It must exist before the run.",
                                  recipe.name);
    return;
  }
  Hierarchy::Paths catalogs;
  for (const std::string& name : kind.planning_files) {
    const std::optional<fs::path> found =
        name.ends_with(".yml") || name.ends_with(".yaml") ? find_file(name) : std::nullopt;
    if (found && found != file) catalogs.push_back(*found);
  }
  recipe.sub_workflow = hierarchy_.read_inner(*file, catalogs, catalog_);
  if (recipe.sub_workflow->tasks.empty()) {  // The node stays, to keep its parents before its children.
    recipe.sub_workflow.reset();
    *recipe.command.emplace().words.add_words() = literal_word("/bin/true");
  }
}

void Builder::extend(Task& task, const Additions& additions, const Transformation& job) {
  if (additions.runtime) task.runtime = additions.runtime;
  if (!task.runtime) task.runtime = additions.default_runtime;
  if (task.runtime) task.runtime = amounts_.runtime(*task.runtime);
  if (!additions.mentions.empty()) {
    uses_.clear();
    for (const Use& use : task.uses) merger_.use(uses_, use.file) = use;
    at(graph_.place(task), [&] {
      for (const Mention& mention : additions.mentions) add_use(uses_, mention, job);
    });
    task.uses = uses_;
  }
  if (catalog_.sizes.empty()) return;
  for (Use& use : task.uses) {
    const auto replica = catalog_.sizes.find(graph_.files[use.file].name);
    if (!use.size && replica != catalog_.sizes.end()) use.size = replica->second;
  }
}

void Builder::add_replicas() {
  const std::string& site = hierarchy_.options().site;
  const std::vector<TaskIndex> writers = file_writers(graph_);
  for (std::size_t file = 0; file < writers.size(); ++file) {
    const std::string& name = graph_.files[file].name;
    if (!catalog_.replicas.contains(name) && (catalog_.patterns.empty() || writers[file] != no_writer)) continue;
    if (auto found = catalog_.find_replicas(name, site); !found.empty())
      graph_.sources.replicas[name] = std::move(found);
  }
  for (const Transformation& program : used_programs_) {
    for (const Location& location : catalog_.find_program(program, site)) {
      graph_.sources.replicas[program.name].push_back(location.address);
    }
  }
}

}  // namespace taskbag::workflow::pegasus
