#pragma once

#include <compare>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "workflow/pegasus/profiles.h"

namespace taskbag::workflow::pegasus {

// A program's logical name.
struct Transformation {
  std::string space, name, version;

  auto operator<=>(const Transformation&) const = default;
  // "space::name:version"
  std::string label() const;
};

Transformation parse_label(std::string_view label);

// A file or a program that a job, or a program, says it uses.
struct Mention {
  Transformation name;  // A file has only a name.
  Use use;              // Without its file.
  bool is_program = false;
  bool for_planning = false;  // It serves the reader of a sub-workflow.
};

// Where one site has a program or a file.
struct Location {
  std::string site;
  std::string address;  // An absolute path, or a URL that is not on this machine.
  bool installed = true;
  Profiles profiles;
  std::string container;
};

// The replicas of every file whose whole name matches a regular expression.
class ReplicaPattern {
 public:
  ReplicaPattern(const std::string& expression, std::vector<Location> locations);
  // With [0] and [1] in the addresses replaced by the name and its first group. Empty if it does not match.
  std::vector<Location> match(const std::string& name) const;

 private:
  struct Expression;
  std::shared_ptr<const Expression> expression_;
  std::vector<Location> locations_;
};

// Where a Pegasus workflow's programs and inputs are. What was added first wins.
struct Catalog {
  std::map<Transformation, std::vector<Location>> programs;
  std::map<std::string, std::vector<Location>> replicas;
  std::vector<ReplicaPattern> patterns;
  std::map<Transformation, std::vector<Mention>> requirements;  // What else a program needs.
  std::map<std::string, std::uint64_t> sizes;                   // Of replicas.

  // Adds the catalogs in the directory that have the usual names. Returns the errors of those that it left out.
  std::vector<std::string> add_files(const std::filesystem::path& directory);
  void add(Catalog weaker);
  // Adds only the programs and replicas that this catalog has at no site.
  void inherit(Catalog outer);

  // Addresses, the best first.
  std::vector<std::string> find_replicas(const std::string& name, std::string_view site) const;

  // The program at `site`, else at "local", else at each site that has it. A version that only one side states
  // matches, if that leaves no choice.
  std::vector<Location> find_program(const Transformation& wanted, std::string_view site) const;
};

// Keeps the order, but puts `site` first and "local" next. Returns how many are at either.
std::size_t prefer_site(std::vector<Location>& locations, std::string_view site);

// Fills in each ${NAME} that is set, and turns a file: URL or a path from `base` into an absolute path.
std::string resolve_address(std::string_view pfn, const std::filesystem::path& base);

// Each adds the entries of one file.
void read_text_programs(const std::filesystem::path& file, Catalog& catalog);
void read_text_replicas(const std::filesystem::path& file, Catalog& catalog);
void read_yaml_catalog(const std::filesystem::path& file, Catalog& catalog);

}  // namespace taskbag::workflow::pegasus
