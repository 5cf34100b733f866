#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "taskbag/units.h"

namespace taskbag::workflow {

// What the user typed. A value of the wrong kind throws `bad_input`, naming its option.
struct Options {
  std::map<std::string, std::vector<std::string>, std::less<>> values;  // Only of the options that were given.
  bool are_fields = false;  // They came as JSON, where --max-failures is max_failures.

  bool has(std::string_view key) const { return values.contains(key); }
  std::string label(std::string_view key) const;  // As the user spells it.
  std::vector<std::string> list(std::string_view key) const;
  std::string text(std::string_view key, std::string_view fallback = {}) const;
  std::string choice(std::string_view key, const std::vector<std::string>& choices) const;  // The first by default.
  // `reason` is the rest of a sentence about the first of these options that was given.
  void refuse_any(std::initializer_list<std::string_view> keys, std::string_view reason) const;

  std::optional<std::int64_t> integer(std::string_view key, std::int64_t least, std::int64_t most = INT32_MAX) const;
  std::optional<double> real(std::string_view key) const;  // Not negative.
  std::optional<std::uint64_t> size(std::string_view key) const;
  std::optional<Duration> duration(std::string_view key, Duration least = {}) const;
  std::optional<Time> time(std::string_view key) const;
};

std::int64_t parse_integer(std::string_view text, std::int64_t least, std::int64_t most);

}  // namespace taskbag::workflow
