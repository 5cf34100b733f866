#include "workflow/pegasus/profiles.h"

#include <cctype>
#include <initializer_list>

#include "os/text.h"
#include "taskbag/limits.h"
#include "workflow/amounts.h"
#include "workflow/placeholders.h"
#include "workflow/spelling.h"

namespace taskbag::workflow::pegasus {

namespace {

using Keys = std::initializer_list<std::pair<const char*, const char*>>;

const Profiles::value_type* first_profile(const Profiles& profiles, Keys keys) {
  for (const auto& key : keys) {
    if (const auto found = profiles.find(key); found != profiles.end()) return &*found;
  }
  return nullptr;
}

std::optional<double> first_number(const Profiles& profiles, Keys keys) {
  const auto* profile = first_profile(profiles, keys);
  return profile == nullptr ? std::nullopt : std::optional(parse_number(profile->second, profile->first.second));
}

}  // namespace

void set_profile(Profiles& profiles, std::string_view space, std::string_view key, std::string_view value) {
  const std::string folded = fold_case(space);
  profiles[{folded, folded == "env" ? std::string(key) : fold_case(key)}] = trim(value);
}

Profiles overlay(Profiles weaker, const Profiles& stronger) {
  for (const auto& [key, value] : stronger) weaker[key] = value;
  return weaker;
}

void apply_profiles(const Profiles& profiles, Recipe& recipe) {
  if (profiles.empty()) return;
  constexpr double most = 1e9;
  if (const auto cores =
          first_number(profiles, {{"pegasus", "cores"}, {"condor", "request_cpus"}, {"pegasus", "pmc_request_cpus"}})) {
    recipe.needs["cores"] = whole(*cores, most);
  }
  if (const auto gpus = first_number(profiles, {{"pegasus", "gpus"}, {"condor", "request_gpus"}})) {
    recipe.needs["gpus"] = whole(*gpus, most);
  }
  if (const auto* memory = first_profile(
          profiles, {{"pegasus", "memory"}, {"condor", "request_memory"}, {"pegasus", "pmc_request_memory"}})) {
    const std::string& text = memory->second;
    const bool has_unit = !text.empty() && std::isalpha(static_cast<unsigned char>(text.back())) != 0;
    recipe.needs["memory"] = has_unit ? os::parse_size(text) : whole(parse_number(text, "memory"), most) * MiB;
  }
  if (const auto retries = first_number(profiles, {{"dagman", "retry"}})) {
    recipe.retries = static_cast<std::uint32_t>(whole(*retries, limits::retries));
  }
  if (const auto minutes = first_number(profiles, {{"globus", "maxwalltime"}}); minutes > 0) {
    recipe.timeout = std::chrono::seconds(whole(*minutes * 60, most));
  }
  for (const auto& [key, value] : profiles) {
    if (key.first == "env" && recipe.command) recipe.command->env.push_back(literal_word(key.second + "=" + value));
  }
}

std::optional<double> take_runtime(Profiles& profiles) {
  if (profiles.empty()) return std::nullopt;
  const Keys keys{{"pegasus", "runtime"}, {"pegasus", "job.runtime"}};
  const std::optional<double> runtime = first_number(profiles, keys);
  std::erase_if(profiles, [](const auto& profile) {
    return profile.first.second.ends_with("runtime") && profile.first.first == "pegasus";
  });
  return runtime;
}

std::optional<std::string> split_arguments(std::string_view text) {
  std::string words;
  words.reserve(text.size());
  bool in_word = false;
  char quote = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quote == 0 && std::isspace(static_cast<unsigned char>(c)) != 0) {
      if (std::exchange(in_word, false)) words += '\0';
      continue;
    }
    in_word = true;
    if (quote != '\'' && text.substr(i).starts_with("\\\"")) {
      words += text[++i];
    } else if (quote == 0 && (c == '"' || c == '\'')) {
      quote = c;
    } else if (c == quote) {
      quote = 0;
    } else {
      words += c;
    }
  }
  if (in_word) words += '\0';
  return quote == 0 ? std::optional(std::move(words)) : std::nullopt;
}

}  // namespace taskbag::workflow::pegasus
