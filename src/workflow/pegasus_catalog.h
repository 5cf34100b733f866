#pragma once

#include <compare>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "workflow/pegasus_job.h"

namespace taskbag::workflow {

// A program's logical name.
struct Transformation {
  std::string space, name, version;

  auto operator<=>(const Transformation&) const = default;
  // "space::name:version"
  std::string label() const;
};

// Where one site has a program or a file.
struct Location {
  std::string site;
  std::string address;  // An absolute path, or a URL that is not on this machine.
  bool installed = true;
  Profiles profiles;
};

// Where a Pegasus workflow's programs and inputs are. What was added first wins.
struct Catalog {
  std::map<Transformation, std::vector<Location>> programs;
  std::map<std::string, std::vector<Location>> replicas;

  // Adds the text catalogs in the directory: tc.txt, tc.text, tc.data, rc.txt and rc.data.
  void add_files(const std::filesystem::path& directory);

  // The program at `site`, else at "local", else at each site that has it. A version that only one side states
  // matches, if that leaves no choice.
  std::vector<Location> find_program(const Transformation& wanted, std::string_view site) const;
};

// Keeps the order, but puts `site` first and "local" next. Returns how many are at either.
std::size_t prefer_site(std::vector<Location>& locations, std::string_view site);

// Fills in each ${NAME} that is set, and turns a file: URL or a path from `base` into an absolute path.
std::string resolve_address(std::string_view pfn, const std::filesystem::path& base);

}  // namespace taskbag::workflow
