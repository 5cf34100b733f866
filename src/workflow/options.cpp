#include "workflow/options.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "os/clock.h"
#include "os/text.h"
#include "workflow/refusal.h"
#include "workflow/spelling.h"

namespace taskbag::workflow {

namespace {

template <class Parser>
auto parsed(const Options& options, std::string_view key, Parser parse) -> std::optional<decltype(parse(""))> {
  if (!options.has(key)) return std::nullopt;
  try {
    return parse(options.text(key));
  } catch (const Error& error) {
    refuse("{}: {}", options.label(key), error.what());
  }
}

template <class Number>
bool read_whole(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end();
}

}  // namespace

std::int64_t parse_integer(std::string_view text, std::int64_t least, std::int64_t most) {
  std::int64_t number = 0;
  if (read_whole(text, number) && number >= least && number <= most) return number;
  refuse(R"("{}" is not a whole number from {} to {}.)", text, least, most);
}

std::string Options::label(std::string_view key) const {
  std::string name(key.substr(are_fields ? 2 : 0));
  if (are_fields) std::ranges::replace(name, '-', '_');
  return name;
}

std::vector<std::string> Options::list(std::string_view key) const {
  return has(key) ? values.find(key)->second : std::vector<std::string>();
}

std::string Options::text(std::string_view key, std::string_view fallback) const {
  return has(key) ? values.find(key)->second.back() : std::string(fallback);
}

std::string Options::choice(std::string_view key, const std::vector<std::string>& choices) const {
  std::string chosen = fold_case(text(key, choices.front()));
  if (std::ranges::count(choices, chosen) > 0) return chosen;
  refuse(R"({} cannot be "{}". {})", key, text(key), suggest(chosen, choices));
}

void Options::refuse_any(std::initializer_list<std::string_view> keys, std::string_view reason) const {
  for (const std::string_view key : keys) {
    if (has(key)) refuse("{} {}", key, reason);
  }
}

std::optional<std::int64_t> Options::integer(std::string_view key, std::int64_t least, std::int64_t most) const {
  return parsed(*this, key, [&](std::string_view typed) { return parse_integer(typed, least, most); });
}

std::optional<double> Options::real(std::string_view key) const {
  return parsed(*this, key, [](std::string_view typed) {
    double number = 0;
    if (read_whole(typed, number) && std::isfinite(number) && number >= 0) return number;
    refuse(R"("{}" is not a number such as 2 or 0.5.)", typed);
  });
}

std::optional<std::uint64_t> Options::size(std::string_view key) const { return parsed(*this, key, os::parse_size); }

std::optional<Duration> Options::duration(std::string_view key, Duration least) const {
  return parsed(*this, key, [&](std::string_view typed) {
    const Duration duration = os::parse_duration(typed);
    if (duration < least) refuse("It must be at least {}.", os::format_duration(least));
    return duration;
  });
}

std::optional<Time> Options::time(std::string_view key) const {
  return parsed(*this, key, [](std::string_view typed) { return os::parse_time(typed, os::now()); });
}

}  // namespace taskbag::workflow
