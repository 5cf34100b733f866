#include "workflow/pegasus/profiles.h"

#include <algorithm>
#include <cctype>
#include <functional>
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

constexpr double most = 1e9;

std::uint64_t count(std::string_view text, double limit = most) { return whole(parse_number(text, "it"), limit); }

std::uint64_t bytes_of_memory(std::string text) {
  if (text.empty() || std::isalpha(static_cast<unsigned char>(text.back())) == 0) return count(text) * MiB;
  std::erase(text, ' ');
  return os::parse_size(text);
}

// From minutes, or from HH:MM:SS.
std::uint64_t wall_seconds(std::string_view text) {
  if (std::ranges::count(text, ':') != 2) return whole(parse_number(text, "it") * 60, most);
  const std::size_t first = text.find(':');
  const std::size_t last = text.rfind(':');
  const std::uint64_t minutes = (count(text.substr(0, first)) * 60) + count(text.substr(first + 1, last - first - 1));
  return whole(static_cast<double>((minutes * 60) + count(text.substr(last + 1))), most);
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

void apply_profiles(const Profiles& profiles, Recipe& recipe, std::set<std::string>& unreadable) {
  if (profiles.empty()) return;
  // HTCondor takes expressions here, which must not keep a workflow from being read.
  const auto apply = [&](Keys keys, const std::function<void(const std::string&)>& set) {
    for (const auto& key : keys) {
      const auto found = profiles.find(key);
      if (found == profiles.end()) continue;
      try {
        set(found->second);
        return;
      } catch (const Error&) {
        unreadable.insert(fmt::format("{}/{}", key.first, key.second));
      }
    }
  };
  apply({{"pegasus", "cores"}, {"condor", "request_cpus"}, {"pegasus", "pmc_request_cpus"}},
        [&](const std::string& text) { recipe.needs["cores"] = count(text); });
  apply({{"pegasus", "gpus"}, {"condor", "request_gpus"}},
        [&](const std::string& text) { recipe.needs["gpus"] = count(text); });
  apply({{"pegasus", "memory"}, {"condor", "request_memory"}, {"pegasus", "pmc_request_memory"}},
        [&](const std::string& text) { recipe.needs["memory"] = bytes_of_memory(text); });
  apply({{"dagman", "retry"}}, [&](const std::string& text) {  // UNLESS-EXIT may follow.
    recipe.retries = static_cast<std::uint32_t>(count(text.substr(0, text.find(' ')), limits::retries));
  });
  apply({{"globus", "maxwalltime"}, {"globus", "maxtime"}}, [&](const std::string& text) {
    if (const std::uint64_t seconds = wall_seconds(text); seconds > 0) recipe.timeout = std::chrono::seconds(seconds);
  });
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
