#include "workflow/staging.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <optional>

#include "workflow/directory_inputs.h"
#include "workflow/spelling.h"

namespace taskbag::workflow {

namespace {

namespace fs = std::filesystem;

bool is_there(const fs::path& path) { return ::access(path.c_str(), F_OK) == 0; }

bool is_same(const fs::path& a, const fs::path& b) {
  std::error_code error;
  if (fs::equivalent(a, b, error)) return true;
  if (fs::file_size(a, error) != fs::file_size(b, error) || error) return false;
  std::ifstream first(a, std::ios::binary);
  std::ifstream second(b, std::ios::binary);
  using Bytes = std::istreambuf_iterator<char>;
  return first && second && std::equal(Bytes(first), Bytes(), Bytes(second), Bytes());
}

std::span<const std::string> replicas_of(const Graph& graph, const File& file) {
  const auto found = graph.sources.replicas.find(file.name);
  return found == graph.sources.replicas.end() ? std::span<const std::string>() : found->second;
}

std::optional<fs::path> find_source(const Graph& graph, const File& file) {
  std::vector<fs::path> candidates;
  if (graph.sources.input_directory) candidates.push_back(*graph.sources.input_directory / file.name);
  for (const std::string& replica : replicas_of(graph, file)) {
    if (replica.starts_with('/')) candidates.emplace_back(replica);
  }
  candidates.push_back(graph.directory / file.name);
  for (const fs::path& directory : graph.sources.neighbourhoods) candidates.push_back(directory / file.name);
  const auto found = std::ranges::find_if(candidates, is_there);
  return found == candidates.end() ? std::nullopt : std::optional(*found);
}

std::string advice_for_missing(const Graph& graph, const File& file, const std::vector<TaskIndex>& writers) {
  std::vector<std::string> names;
  for (std::size_t other = 0; other < writers.size(); ++other) {
    if (writers[other] != no_writer) names.push_back(graph.files[other].name);
  }
  const fs::path folder = fs::path(file.name).parent_path();
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(graph.directory / folder, error)) {
    names.push_back(folder / entry.path().filename());
  }
  if (const auto replicas = replicas_of(graph, file); !replicas.empty()) {
    return fmt::format("Its replica {} is not on this machine, and taskbag fetches nothing. Put the file in {}.",
                       replicas.front(), graph.directory.native());
  }
  if (const auto name = closest(file.name, names)) return fmt::format(R"(Did you mean "{}"?)", *name);
  return fmt::format("Put it in {}, or add it to the outputs of the task that makes it.", graph.directory.native());
}

// Nothing if the file is usable where it is.
std::optional<StagedInput> plan_staging(const Graph& graph, const File& file, const fs::path& source, bool changed) {
  const fs::path target = graph.directory / file.name;
  if (source == target || is_same(source, target)) return std::nullopt;
  if (std::error_code error; fs::exists(fs::symlink_status(target, error))) {
    refuse(R"(the input "{}" is {}, but a different {} is in the way. Move that, or run in another directory.)",
           file.name, source.native(), target.native());
  }
  const fs::path name = fs::path(file.name).lexically_normal();
  if (name.is_absolute() || *name.begin() == "..") {
    refuse(R"(the input "{}" would lie outside the job's directory. Copy {} there yourself.)", file.name,
           source.native());
  }
  const bool copy = changed || (file.is_program && ::access(source.c_str(), X_OK) != 0);
  return StagedInput{.source = source, .target = target, .copy = copy, .is_program = file.is_program};
}

}  // namespace

std::vector<StagedInput> locate_inputs(const Graph& graph) {
  const std::vector<TaskIndex> writers = file_writers(graph);
  std::vector<bool> found(graph.files.size());
  std::vector<StagedInput> staged;
  std::optional<std::map<std::uint32_t, std::vector<TaskIndex>>> filled;
  for (TaskIndex index = 0; index < graph.tasks.size(); ++index) {
    const Task& task = graph.tasks[index];
    for (const Use& use : task.uses) {
      const bool changed = writers[use.file] == index;
      if (!use.reads || found[use.file] || (writers[use.file] != no_writer && !changed)) continue;
      const File& file = graph.files[use.file];
      Place place = graph.place(task);
      if (file.line != 0) place.line = file.line;
      if (const auto source = find_source(graph, file)) {
        found[use.file] = true;
        auto input = at(place, [&] { return plan_staging(graph, file, *source, changed); });
        if (input) staged.push_back(std::move(*input));
      } else if (!use.optional && !changed) {
        if (!filled) filled = writers_inside(graph);
        if (filled->contains(use.file)) continue;
        refuse(place, R"({} reads "{}", which does not exist and which no task makes. {})", task.id, file.name,
               advice_for_missing(graph, file, writers));
      }
    }
  }
  return staged;
}

void stage_inputs(std::span<const StagedInput> inputs) {
  for (const StagedInput& input : inputs) {
    if (is_same(input.source, input.target)) continue;  // Another job of the same command has staged it.
    try {
      fs::create_directories(input.target.parent_path());
      if (input.copy) {
        fs::copy_file(input.source, input.target);
        fs::permissions(input.target, input.is_program ? fs::perms::owner_all : fs::perms::owner_write,
                        fs::perm_options::add);
      } else {
        fs::create_symlink(input.source, input.target);
      }
    } catch (const fs::filesystem_error& error) {
      refuse("Cannot make the input {} appear as {}: {}. Run in another directory.", input.source.native(),
             input.target.native(), error.code().message());
    }
  }
}

}  // namespace taskbag::workflow
