#include <algorithm>

#include "workflow/input_file.h"
#include "workflow/pegasus/catalog.h"
#include "workflow/pegasus/variables.h"
#include "workflow/spelling.h"

namespace taskbag::workflow::pegasus {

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

  const Place& place() const { return place_; }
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

// Reads the values that follow `key`.
void read_setting(Tokens& tokens, const std::string& key, Location& location, const fs::path& base) {
  const std::string value = tokens.take();
  if (key == "profile") {
    const std::string name = tokens.take();
    std::string unset;
    set_profile(location.profiles, value, name, fill_variables(tokens.take(), unset));
    if (!unset.empty()) refuse(tokens.place(), "the variable {} is not set. Export it.", unset);
  } else if (key == "metadata") {
    tokens.take();
  } else if (key == "pfn") {
    location.address = resolve_address(value, base);
  } else if (key == "container") {
    location.container = value;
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

}  // namespace

void read_text_programs(const fs::path& file, Catalog& catalog) {
  const std::string text = read_text(file);
  for (Tokens tokens(text, {file, 1}); !tokens.at_end();) {
    const std::string kind = tokens.take();
    if (kind != "tr" && kind != "cont") tokens.reject(kind);
    const Transformation name = parse_label(tokens.take());
    std::ranges::move(read_sites(tokens, file.parent_path()), std::back_inserter(catalog.programs[name]));
  }
}

// Each line is: NAME ADDRESS [site="SITE"]...
void read_text_replicas(const fs::path& file, Catalog& catalog) {
  const std::string content = read_text(file);
  Place place{file, 1};
  for (std::string_view text = content; !text.empty(); ++place.line) {
    const std::string_view line = trim(take_line(text));
    if (line.empty() || line.starts_with('#')) continue;
    const auto words = split_arguments(line);
    if (!words || std::ranges::count(*words, '\0') < 2) {
      refuse(place, R"(this is no replica. Write: NAME /path site="local")");
    }
    std::string_view rest = *words;
    const std::string name(take_argument(rest));
    Location location{.address = resolve_address(take_argument(rest), file.parent_path())};
    bool is_pattern = false;
    while (!rest.empty()) {
      const std::string_view word = take_argument(rest);
      if (word.starts_with("site=") || word.starts_with("pool=")) location.site = word.substr(word.find('=') + 1);
      if (word == "regex=true") is_pattern = true;
    }
    if (is_pattern) {
      at(place, [&] { catalog.patterns.emplace_back(name, std::vector{location}); });
    } else {
      catalog.replicas[name].push_back(std::move(location));
    }
  }
}

}  // namespace taskbag::workflow::pegasus
