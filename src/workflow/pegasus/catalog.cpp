#include "workflow/pegasus/catalog.h"

#include <algorithm>
#include <array>

#include "workflow/pegasus/variables.h"
#include "workflow/spelling.h"

namespace taskbag::workflow::pegasus {

namespace fs = std::filesystem;

Transformation parse_label(std::string_view label) {
  Transformation parsed;
  if (const std::size_t colons = label.find("::"); colons != std::string_view::npos) {
    parsed.space = label.substr(0, colons);
    label.remove_prefix(colons + 2);
  }
  parsed.name = label.substr(0, label.find(':'));
  parsed.version = label.substr(std::min(label.size(), parsed.name.size() + 1));
  return parsed;
}

std::vector<std::string> Catalog::add_files(const fs::path& directory) {
  using Reader = void (*)(const fs::path&, Catalog&);
  constexpr std::array<std::pair<const char*, Reader>, 7> files{{{"transformations.yml", read_yaml_catalog},
                                                                 {"replicas.yml", read_yaml_catalog},
                                                                 {"tc.txt", read_text_programs},
                                                                 {"tc.text", read_text_programs},
                                                                 {"tc.data", read_text_programs},
                                                                 {"rc.txt", read_text_replicas},
                                                                 {"rc.data", read_text_replicas}}};
  std::vector<std::string> errors;
  for (const auto& [name, read] : files) {
    if (std::error_code ignored; !fs::is_regular_file(directory / name, ignored)) continue;
    try {
      Catalog added;
      read(directory / name, added);
      add(std::move(added));
    } catch (const Error& error) {
      errors.emplace_back(error.what());
    }
  }
  return errors;
}

void Catalog::add(Catalog weaker) {
  for (auto& [name, more] : weaker.programs) std::ranges::move(more, std::back_inserter(programs[name]));
  for (auto& [name, more] : weaker.replicas) std::ranges::move(more, std::back_inserter(replicas[name]));
  std::ranges::move(weaker.patterns, std::back_inserter(patterns));
  requirements.merge(weaker.requirements);
  sizes.merge(weaker.sizes);
}

void Catalog::inherit(Catalog outer) {
  std::erase_if(outer.programs, [&](const auto& entry) { return programs.contains(entry.first); });
  std::erase_if(outer.replicas, [&](const auto& entry) { return replicas.contains(entry.first); });
  add(std::move(outer));
}

std::vector<std::string> Catalog::find_replicas(const std::string& name, std::string_view site) const {
  std::vector<Location> found;
  if (const auto named = replicas.find(name); named != replicas.end()) found = named->second;
  for (const ReplicaPattern& pattern : patterns) std::ranges::move(pattern.match(name), std::back_inserter(found));
  prefer_site(found, site);
  std::vector<std::string> addresses(found.size());
  std::ranges::transform(found, addresses.begin(), &Location::address);
  return addresses;
}

std::string Transformation::label() const {
  return (space.empty() ? "" : space + "::") + name + (version.empty() ? "" : ":" + version);
}

std::vector<Location> Catalog::find_program(const Transformation& wanted, std::string_view site) const {
  std::vector<Location> found;
  std::size_t matches = 0;
  for (auto entry = programs.lower_bound({wanted.space, wanted.name, ""});
       entry != programs.end() && entry->first.space == wanted.space && entry->first.name == wanted.name; ++entry) {
    const bool exact = entry->first.version == wanted.version;
    if (entry->second.empty() || (!exact && !entry->first.version.empty() && !wanted.version.empty())) continue;
    found = entry->second;
    matches = exact ? 1 : matches + 1;
    if (exact) break;
  }
  if (matches > 1) return {};
  const auto at_first_site = [&](const Location& location) { return location.site == found.front().site; };
  if (!found.empty() && (prefer_site(found, site) > 0 || std::ranges::all_of(found, at_first_site))) found.resize(1);
  return found;
}

std::size_t prefer_site(std::vector<Location>& locations, std::string_view site) {
  auto placed = locations.begin();
  for (const std::string_view wanted : {site, std::string_view("local")}) {
    for (auto next = placed; next != locations.end() && !wanted.empty(); ++next) {
      if (next->site == wanted) std::rotate(placed++, next, next + 1);
    }
  }
  return static_cast<std::size_t>(placed - locations.begin());
}

std::string resolve_address(std::string_view pfn, const fs::path& base) {
  std::string address = fill_variables(std::string(trim(pfn)));
  for (const std::string_view scheme : {"file://localhost", "file://", "file:"}) {
    if (address.starts_with(scheme)) address.erase(0, scheme.size());
  }
  if (address.find("://") != std::string::npos || address.starts_with("${")) return address;
  return (base / address).lexically_normal();
}

}  // namespace taskbag::workflow::pegasus
