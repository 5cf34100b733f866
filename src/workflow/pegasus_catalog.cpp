#include "workflow/pegasus_catalog.h"

#include <algorithm>
#include <cstdlib>

#include "workflow/input_file.h"
#include "workflow/spelling.h"

namespace taskbag::workflow {

namespace {

namespace fs = std::filesystem;

// The words, quoted strings and braces of a text catalog, without its comments.
class Tokens {
 public:
  Tokens(std::string_view text, Place start) : rest_(text), place_(std::move(start)) {}

  bool at_end() {
    while (!rest_.empty() && (rest_.front() == '#' || trim(rest_.substr(0, 1)).empty())) {
      if (rest_.front() == '\n') ++place_.line;
      rest_.remove_prefix(rest_.front() == '#' ? std::min(rest_.find('\n'), rest_.size()) : 1);
    }
    return rest_.empty();
  }

  std::string take() {
    if (at_end()) refuse(place_, "the catalog ends in the middle of an entry. Complete the entry.");
    const bool quoted = rest_.front() == '"';
    const bool brace = rest_.front() == '{' || rest_.front() == '}';
    std::string token;
    if (quoted) rest_.remove_prefix(1);
    do {
      if (rest_.empty() || rest_.front() == '\n') refuse(place_, "a quote is never closed. Close it.");
      if (quoted && rest_.front() == '"') break;
      if (quoted && rest_.starts_with("\\\"")) rest_.remove_prefix(1);
      const std::size_t length =
          rest_.starts_with("${") ? std::min(rest_.find_first_of("}\n"), rest_.size() - 1) + 1 : 1;
      token += rest_.substr(0, length);
      rest_.remove_prefix(length);
    } while (quoted || (!brace && !rest_.empty() && rest_.substr(0, 1).find_first_of(" \t\r\n{}") != 0));
    if (quoted) rest_.remove_prefix(1);
    return token;
  }

  void expect(std::string_view wanted) {
    if (const std::string token = take(); token != wanted) reject(token);
  }
  [[noreturn]] void reject(std::string_view token) const {
    refuse(place_, R"("{:.80}" is out of place. Write each entry as: tr NAME {{ site local {{ pfn "/path" }} }})",
           token);
  }

 private:
  std::string_view rest_;
  Place place_;
};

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

// Reads the values that follow `key`.
void read_setting(Tokens& tokens, const std::string& key, Location& location, const fs::path& base) {
  const std::string value = tokens.take();
  if (key == "profile") {
    const std::string name = tokens.take();
    set_profile(location.profiles, value, name, tokens.take());
  } else if (key == "metadata") {
    tokens.take();
  } else if (key == "pfn") {
    location.address = resolve_address(value, base);
  } else if (key == "type") {
    location.installed = fold_case(value) == "installed";
  }
}

std::vector<Location> read_sites(Tokens& tokens, const fs::path& base) {
  Location common;
  std::vector<Location> sites;
  tokens.expect("{");
  for (std::string key = tokens.take(); key != "}"; key = tokens.take()) {
    if (key != "site") {
      read_setting(tokens, key, common, base);
      continue;
    }
    Location site{.site = tokens.take()};
    tokens.expect("{");
    for (key = tokens.take(); key != "}"; key = tokens.take()) read_setting(tokens, key, site, base);
    if (!site.address.empty()) sites.push_back(std::move(site));
  }
  for (Location& site : sites) site.profiles = overlay(common.profiles, site.profiles);
  return sites;
}

void read_programs(const fs::path& file, Catalog& catalog) {
  const std::string text = read_text(file);
  for (Tokens tokens(text, {file, 1}); !tokens.at_end();) {
    const std::string kind = tokens.take();
    if (kind != "tr" && kind != "cont") tokens.reject(kind);
    const Transformation name = parse_label(tokens.take());
    std::ranges::move(read_sites(tokens, file.parent_path()), std::back_inserter(catalog.programs[name]));
  }
}

// Each line is: NAME ADDRESS [site="SITE"]...
void read_replicas(const fs::path& file, Catalog& catalog) {
  const std::string content = read_text(file);
  Place place{file, 1};
  for (std::string_view text = content; !text.empty(); ++place.line) {
    const std::string_view line = trim(take_line(text));
    if (line.empty() || line.starts_with('#')) continue;
    const auto words = split_arguments(line);
    if (!words || words->size() < 2) refuse(place, R"(this is no replica. Write: NAME /path site="local")");
    Location location{.address = resolve_address((*words)[1], file.parent_path())};
    for (const std::string& word : std::span(*words).subspan(2)) {
      if (word.starts_with("site=") || word.starts_with("pool=")) location.site = word.substr(word.find('=') + 1);
    }
    catalog.replicas[words->front()].push_back(std::move(location));
  }
}

std::string fill_variables(std::string_view text) {
  std::string filled;
  for (;;) {
    const std::size_t open = text.find("${");
    const std::size_t close = text.find('}', open);
    if (close == std::string_view::npos) return filled.append(text);
    const char* value = std::getenv(std::string(text.substr(open + 2, close - open - 2)).c_str());
    filled.append(text.substr(0, value != nullptr ? open : close + 1)).append(value != nullptr ? value : "");
    text.remove_prefix(close + 1);
  }
}

}  // namespace

std::string Transformation::label() const {
  return (space.empty() ? "" : space + "::") + name + (version.empty() ? "" : ":" + version);
}

void Catalog::add_files(const fs::path& directory) {
  std::error_code error;
  for (const char* name : {"tc.txt", "tc.text", "tc.data"}) {
    if (fs::is_regular_file(directory / name, error)) read_programs(directory / name, *this);
  }
  for (const char* name : {"rc.txt", "rc.data"}) {
    if (fs::is_regular_file(directory / name, error)) read_replicas(directory / name, *this);
  }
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
  std::string address = fill_variables(trim(pfn));
  for (const std::string_view scheme : {"file://localhost", "file://", "file:"}) {
    if (address.starts_with(scheme)) address.erase(0, scheme.size());
  }
  if (address.find("://") != std::string::npos || address.starts_with("${")) return address;
  return (base / address).lexically_normal();
}

}  // namespace taskbag::workflow
