#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "workflow/amounts.h"
#include "workflow/declared_edges.h"
#include "workflow/graph_builder.h"
#include "workflow/pegasus/hierarchy.h"

namespace taskbag::workflow::pegasus {

enum class JobType : std::uint8_t { program, sub_workflow, condor_dag };

// A job as its file states it.
struct Job {
  JobType type = JobType::program;
  std::string id;
  Transformation name;  // Of its program, or of its file.
  std::size_t line = 0;
  std::string arguments;  // Not yet split.
  Profiles profiles;
  std::optional<double> runtime;  // It beats any profile.
  std::vector<Mention> mentions;

  // Keeps the buffers, which the next job will need.
  void clear();
  // Does nothing unless `stream` is "stdin", "stdout" or "stderr".
  void redirect(std::string_view stream, std::string_view file);
};

// False if Pegasus has no such link.
bool set_link(Use& use, std::string_view link);
// Metadata is free text, so there a size that is no number is an unknown one.
std::optional<std::uint64_t> size_from_metadata(std::string_view text);

// Makes the graph of one Pegasus file, whatever its syntax. Jobs, edges, profiles and catalogs may come in any order,
// because nothing is looked up before finish().
class Builder {
 public:
  Builder(const std::filesystem::path& file, Hierarchy& hierarchy);

  const std::string& file() const { return file_; }
  const std::filesystem::path& folder() const { return folder_; }
  Catalog& catalog() { return catalog_; }
  Profiles& profiles() { return profiles_; }
  DeclaredEdges& edges() { return edges_; }
  Amounts& amounts() { return amounts_; }

  // The caller adds the place to a refusal.
  void add_job(Job& job);
  // For a problem that stops a run, but not a plan.
  void forbid_running(std::string problem);
  Graph finish(const Hierarchy::Paths& catalogs, Catalog outer);

 private:
  // What jobs must have in common to share a recipe.
  struct Kind {
    JobType type = JobType::program;
    Transformation name;
    Profiles profiles;
    bool states_runtime = false;
    bool has_open_quote = false;
    std::vector<std::string> planning_files;

    auto operator<=>(const Kind&) const = default;
  };
  // What the catalogs and the workflow's profiles add to each job of a kind.
  struct Additions {
    std::vector<Mention> mentions;
    std::optional<double> runtime;
    std::optional<double> default_runtime;
  };

  void add_use(std::vector<Use>& uses, const Mention& mention, const Transformation& job);
  void load_catalogs(const Hierarchy::Paths& catalogs, Catalog outer);
  Additions complete(const Kind& kind, Recipe& recipe);
  std::string obstacle_to_program(const Kind& kind, const std::vector<Location>& found) const;
  std::string program_path(const Location& program, Additions& additions);
  std::optional<std::filesystem::path> find_file(const std::string& name) const;
  void find_sub_workflow(const Kind& kind, Recipe& recipe);
  void extend(Task& task, const Additions& additions, const Transformation& job);
  void add_replicas();

  std::string file_;
  std::filesystem::path folder_;
  Hierarchy& hierarchy_;
  Catalog catalog_;
  std::string catalog_error_;
  std::string problem_;
  Profiles profiles_;

  Graph graph_;
  FileIndex files_;
  UseMerger merger_;
  std::vector<Use> uses_;  // Of the current job.
  DeclaredEdges edges_;
  Amounts amounts_;
  std::map<Kind, std::uint32_t> recipes_;
  std::set<Transformation> used_programs_;  // Those that jobs use as files.
  std::set<std::string> unreadable_profiles_;
  std::map<std::string, std::string> program_copies_;
};

// The two syntaxes. `text` is the content of the builder's file.
void read_dax(std::string_view text, Builder& builder);
void read_yaml(std::string& text, Builder& builder);

}  // namespace taskbag::workflow::pegasus
