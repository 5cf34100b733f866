#include "workflow/dax_reader.h"

#include <boost/unordered/unordered_flat_map.hpp>
#include <unistd.h>

#include <algorithm>

#include "os/hash.h"
#include "os/text.h"
#include "workflow/graph_builder.h"
#include "workflow/input_file.h"
#include "workflow/pegasus_catalog.h"
#include "workflow/placeholders.h"
#include "workflow/spelling.h"
#include "workflow/xml_file.h"

namespace taskbag::workflow {

namespace {

namespace fs = std::filesystem;
using Node = pugi::xml_node;

constexpr std::size_t deepest_hierarchy = 32;

// What the files of one hierarchy share.
struct Hierarchy {
  ReadOptions options;
  std::size_t depth = 0;
  std::map<fs::path, std::shared_ptr<const Graph>> graphs;  // Null for a file that is being read.
};

std::string_view file_name(Node node) { return attribute(node, node.attribute("file").empty() ? "name" : "file"); }
bool is_true(Node node, const char* name) { return node.attribute(name).as_bool(); }

bool is_task(Node node) {
  const std::string_view tag = local_name(node);
  return tag == "job" || tag == "dax" || tag == "dag";
}

Transformation transformation(Node node) {
  return {node.attribute("namespace").value(), std::string(file_name(node)), node.attribute("version").value()};
}

Profiles profiles_of(Node node) {
  Profiles profiles;
  for (const Node child : node) {
    if (local_name(child) != "profile") continue;
    set_profile(profiles, attribute(child, "namespace"), attribute(child, "key"), child.text().get());
  }
  return profiles;
}

// Empty if there is none.
std::string_view stated_size(Node node) {
  for (const Node child : node) {
    if (local_name(child) == "metadata" && attribute(child, "key") == "size") return child.text().get();
  }
  return attribute(node, "size");
}

std::string argument_text(Node job) {
  std::string text;
  for (const Node child : job) {
    if (local_name(child) != "argument") continue;
    for (const Node piece : child) text += piece.type() == pugi::node_element ? file_name(piece) : piece.value();
    text += ' ';
  }
  return text;
}

class DaxReader {
 public:
  DaxReader(const fs::path& file, std::string text, Catalog outer_catalog, Hierarchy& hierarchy)
      : xml_(file, std::move(text)),
        folder_(directory_of(file)),
        hierarchy_(hierarchy),
        outer_catalog_(std::move(outer_catalog)),
        graph_(empty_graph(file)),
        files_(graph_.files) {}

  Graph read() {
    const Node root = xml_.root();
    if (local_name(root) != "adag") {
      refuse(xml_.place(root), "the root element is <{}>, so this is not a DAX, whose root is <adag>.", root.name());
    }
    graph_.directory = fs::current_path();
    graph_.sources.neighbourhoods = {folder_};
    profiles_ = profiles_of(root);
    read_catalogs(root);
    const auto tasks = static_cast<std::size_t>(std::count_if(root.begin(), root.end(), is_task));
    graph_.tasks.reserve(tasks);
    graph_.recipes.reserve(tasks);
    ids_.reserve(tasks);
    for (const Node node : root) {
      if (is_task(node)) at(xml_.place(node), [&] { read_task(node); });
    }
    for (const Node node : root) {
      if (local_name(node) == "child") read_edges(node);
    }
    if (negative_runtimes_ + negative_sizes_ > 0) {
      graph_.warnings.push_back(fmt::format("{} has {} and {}, which count as zero.", graph_.name,
                                            os::counted(negative_runtimes_, "negative runtime"),
                                            os::counted(negative_sizes_, "negative size")));
    }
    if (hierarchy_.options.files_imply_edges) {
      connect(graph_);
    } else {
      settle_edges(graph_);
    }
    return std::move(graph_);
  }

 private:
  void read_catalogs(Node root) {
    for (const Node node : root) {
      const std::string_view tag = local_name(node);
      if (tag == "executable") add_locations(node, catalog_.programs[transformation(node)]);
      if (tag == "transformation") requirements_.emplace(transformation(node), node);
      if (tag == "file") {
        add_locations(node, catalog_.replicas[std::string(file_name(node))]);
        if (!stated_size(node).empty()) replica_sizes_.emplace(file_name(node), stated_size(node));
      }
    }
    try {
      catalog_.add_files(folder_);
      if (folder_ != graph_.directory) catalog_.add_files(graph_.directory);
    } catch (const Error& error) {
      catalog_error_ = error.what();  // It stops a run that needs the catalog, but not a plan.
      graph_.warnings.push_back(catalog_error_);
    }
    catalog_.programs.merge(outer_catalog_.programs);
    catalog_.replicas.merge(outer_catalog_.replicas);
    for (auto& [name, locations] : catalog_.replicas) {
      prefer_site(locations, hierarchy_.options.site);
      for (const Location& location : locations) graph_.sources.replicas[name].push_back(location.address);
    }
  }

  void add_locations(Node entry, std::vector<Location>& locations) const {
    for (const Node pfn : entry) {
      if (local_name(pfn) != "pfn") continue;
      locations.push_back({.site = pfn.attribute("site").as_string("local"),
                           .address = resolve_address(attribute(pfn, "url"), folder_),
                           .installed = entry.attribute("installed").as_bool(true),
                           .profiles = overlay(profiles_of(entry), profiles_of(pfn))});
    }
  }

  void read_task(Node node) {
    const std::string_view id = attribute(node, "id");
    const auto index = static_cast<TaskIndex>(graph_.tasks.size());
    if (id.empty()) refuse("this job has no id. Give it one.");
    if (const auto [first, fresh] = ids_.emplace(id, index); !fresh) {
      refuse(R"(the id "{}" is repeated from line {}. Give each job its own.)", id,
             graph_.recipes[first->second].place.line);
    }
    Task& task = graph_.tasks.emplace_back(Task{.id = std::string(id), .recipe = index});
    Recipe& recipe =
        graph_.recipes.emplace_back(Recipe{.name = std::string(file_name(node)), .place = xml_.place(node)});
    Profiles profiles = overlay(profiles_, profiles_of(node));
    if (!attribute(node, "cores").empty()) set_profile(profiles, "pegasus", "cores", attribute(node, "cores"));

    if (local_name(node) == "job") {
      find_command(node, recipe, profiles);
    } else if (local_name(node) == "dax") {
      find_sub_workflow(recipe);
    } else {
      recipe.obstacle = "is an HTCondor DAG, which taskbag cannot run.";
    }
    read_uses(node, recipe);
    apply_profiles(profiles, recipe);
    const std::string_view runtime = attribute(node, "runtime");
    task.runtime = runtime.empty() ? profiled_runtime(profiles) : parse_number(runtime, "runtime");
    if (task.runtime && *task.runtime < 0) {
      task.runtime = 0;
      ++negative_runtimes_;
    }
  }

  void read_uses(Node job, Recipe& recipe) {
    for (const Node node : job) {
      const std::string_view tag = local_name(node);
      if (tag == "uses") {
        read_use(node, job, is_true(node, "executable") || attribute(node, "type") == "executable");
      } else if (tag == "stdin" || tag == "stdout" || tag == "stderr") {
        Use& stream = use(file_name(node));
        (tag == "stdin" ? stream.reads : stream.writes) = true;
        if (!recipe.command) continue;
        Command& command = *recipe.command;
        (tag == "stdin" ? command.stdin_file : (tag == "stdout" ? command.stdout_file : command.stderr_file)) =
            file_name(node);
      }
    }
    if (const auto needed = requirements_.find(transformation(job)); needed != requirements_.end()) {
      for (const Node node : needed->second) {
        if (local_name(node) != "uses") continue;
        read_use(node, job, node.attribute("executable").as_bool(true), "input");
      }
    }
  }

  void read_use(Node node, Node job, bool is_program, std::string_view usual_link = "") {
    std::string_view link = attribute(node, "link");
    if (link.empty()) link = is_program ? "input" : usual_link;
    const bool reads = link == "input" || link == "inout";
    const bool writes = link == "output" || link == "inout" || link == "checkpoint";
    if (!reads && !writes) return;
    if (is_program && !writes && file_name(node) == file_name(job)) return;  // The job's own program.

    Use& entry = use(file_name(node));
    entry.reads = entry.reads || reads;
    entry.writes = entry.writes || writes;
    entry.optional = is_true(node, "optional") || link == "checkpoint";
    entry.transfer = attribute(node, "transfer") != "false" && !is_true(node, "dontTransfer");
    if (const auto size = size_of(node)) entry.size = size;
    if (is_program && !std::exchange(graph_.files[entry.file].is_program, true)) {
      for (const Location& location : catalog_.find_program(transformation(node), hierarchy_.options.site)) {
        graph_.sources.replicas[std::string(file_name(node))].push_back(location.address);
      }
    }
  }

  std::optional<std::uint64_t> size_of(Node node) {
    std::string_view text = stated_size(node);
    if (const auto replica = replica_sizes_.find(file_name(node)); text.empty() && replica != replica_sizes_.end()) {
      text = replica->second;
    }
    // Metadata is free text, so there a size that is no number is an unknown one.
    const bool is_number = trim(text).find_first_not_of("0123456789") == std::string_view::npos;
    if (trim(text).empty() || (!is_number && attribute(node, "size").empty())) return std::nullopt;
    const double size = parse_number(text, "size");
    if (size < 0) ++negative_sizes_;
    return static_cast<std::uint64_t>(std::clamp(size, 0.0, 1e18));
  }

  // The current task's one use of the file.
  Use& use(std::string_view name) {
    if (name.empty()) refuse("this job uses a file that has no name. Give it one.");
    std::vector<Use>& uses = graph_.tasks.back().uses;
    const std::uint32_t file = files_.add(name);
    latest_use_.resize(graph_.files.size());
    std::size_t& position = latest_use_[file];
    if (position >= uses.size() || uses[position].file != file) {
      position = uses.size();
      uses.push_back({.file = file});
    }
    return uses[position];
  }

  void find_command(Node job, Recipe& recipe, Profiles& profiles) {
    const Transformation name = transformation(job);
    const std::vector<Location> found = catalog_.find_program(name, hierarchy_.options.site);
    recipe.obstacle = obstacle_to_program(name, found);
    if (found.size() == 1) profiles = overlay(std::move(profiles), found.front().profiles);
    if (!recipe.obstacle.empty()) return;
    const auto arguments = split_arguments(argument_text(job));
    if (!arguments) {
      recipe.obstacle = "has a quote in its arguments that is never closed. Close it.";
      return;
    }
    Command& command = recipe.command.emplace();
    *command.words.add_words() = literal_word(program_path(found.front()));
    for (const std::string& argument : *arguments) *command.words.add_words() = literal_word(argument);
  }

  std::string obstacle_to_program(const Transformation& name, const std::vector<Location>& found) const {
    if (found.empty()) {
      return fmt::format(
          R"(runs "{}", but no catalog says where that program is. {})", name.label(),
          catalog_error_.empty() ? "Name it in an <executable>, or in tc.txt beside the file." : catalog_error_);
    }
    const std::string& address = found.front().address;
    std::string problem;
    if (found.size() > 1) {
      problem = fmt::format(R"(which several sites have, such as "{}". Choose a site.)", found.front().site);
    } else if (address.find("${") != std::string::npos) {
      problem = fmt::format("whose address {} names a variable that is not set. Set it.", address);
    } else if (!address.starts_with('/')) {
      problem = fmt::format("which is at {}, and taskbag fetches nothing. Give it a local path.", address);
    }
    return problem.empty() ? problem : fmt::format(R"(runs "{}", {})", name.label(), problem);
  }

  // A program that is not installed need not be executable where it lies. Then a copy runs, one for each content.
  std::string program_path(const Location& program) {
    const char* path = program.address.c_str();
    if (program.installed || ::access(path, X_OK) == 0 || ::access(path, R_OK) != 0) return path;
    std::string& copy = program_copies_[path];
    if (copy.empty()) {
      copy =
          fmt::format(".taskbag-programs/{:016x}/{}", os::hash(read_bytes(path)), fs::path(path).filename().native());
      graph_.sources.replicas[copy] = {path};
    }
    Use& entry = use(copy);
    entry.reads = true;
    graph_.files[entry.file].is_program = true;
    return copy;
  }

  void find_sub_workflow(Recipe& recipe) {
    std::vector<fs::path> candidates;
    if (hierarchy_.options.input_directory) candidates.push_back(*hierarchy_.options.input_directory / recipe.name);
    if (const auto replicas = graph_.sources.replicas.find(recipe.name); replicas != graph_.sources.replicas.end()) {
      candidates.insert(candidates.end(), replicas->second.begin(), replicas->second.end());
    }
    candidates.push_back(folder_ / recipe.name);
    std::error_code error;
    const auto file = std::ranges::find_if(candidates, [&](auto& path) { return fs::is_regular_file(path, error); });
    if (file == candidates.end()) {
      recipe.obstacle = fmt::format(R"(is the sub-workflow "{}", which is neither a replica nor beside this file. )"
                                    "It must exist before the run.",
                                    recipe.name);
      return;
    }
    recipe.sub_workflow = read_inner(fs::canonical(*file));
    if (recipe.sub_workflow->tasks.empty()) {  // The node stays, to keep its parents before its children.
      recipe.sub_workflow.reset();
      *recipe.command.emplace().words.add_words() = literal_word("/bin/true");
    }
  }

  std::shared_ptr<const Graph> read_inner(const fs::path& file) {
    const auto [entry, fresh] = hierarchy_.graphs.emplace(file, nullptr);
    if (!fresh && !entry->second) refuse("{} is a sub-workflow of itself. Remove this node.", file.native());
    if (fresh) {
      if (++hierarchy_.depth > deepest_hierarchy) {
        refuse("sub-workflows nest more than {} deep, which is the limit. Merge some.", deepest_hierarchy);
      }
      entry->second = std::make_shared<Graph>(DaxReader(file, read_text(file), catalog_, hierarchy_).read());
      --hierarchy_.depth;
    }
    return entry->second;
  }

  void read_edges(Node child) {
    const TaskIndex index = referred_task(child);
    for (const Node parent : child) {
      if (local_name(parent) == "parent") graph_.edges.push_back({index, referred_task(parent)});
    }
  }

  TaskIndex referred_task(Node node) const {
    const std::string_view id = attribute(node, "ref");
    if (const auto found = ids_.find(id); found != ids_.end()) return found->second;
    std::vector<std::string> ids(graph_.tasks.size());
    std::ranges::transform(graph_.tasks, ids.begin(), &Task::id);
    refuse(xml_.place(node), R"(no job has the id "{}". {})", id, suggest(id, ids));
  }

  XmlFile xml_;
  fs::path folder_;
  Hierarchy& hierarchy_;
  Catalog outer_catalog_;
  Catalog catalog_;
  std::string catalog_error_;
  Profiles profiles_;
  std::map<Transformation, Node> requirements_;
  std::map<std::string_view, std::string_view> replica_sizes_;
  std::map<std::string, std::string> program_copies_;

  Graph graph_;
  FileIndex files_;
  boost::unordered_flat_map<std::string_view, TaskIndex> ids_;
  std::vector<std::size_t> latest_use_;  // For each file, its position among the uses of the last task that named it.
  std::size_t negative_runtimes_ = 0;
  std::size_t negative_sizes_ = 0;
};

}  // namespace

Graph read_dax(const fs::path& file, std::string text, const ReadOptions& options) {
  Hierarchy hierarchy{.options = options};
  return DaxReader(file, std::move(text), {}, hierarchy).read();
}

}  // namespace taskbag::workflow
