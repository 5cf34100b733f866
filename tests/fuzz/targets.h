#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <stdexcept>
#include <string_view>

#include "taskbag/error.h"

// Each target gives any bytes to one family of decoders. It returns if they were used or refused with an Error. Any
// other exception, like a crash, is a finding. None runs a command, connects, or opens a file outside its own folder.
namespace taskbag::fuzz {

void codecs(std::string_view input);
void frames(std::string_view input);
void journal(std::string_view input);
void routes(std::string_view input);
void snapshots(std::string_view input);
void templates(std::string_view input);
void workflows(std::string_view input);

inline void expect(bool holds, std::string_view claim) {
  if (!holds) throw std::logic_error(fmt::format("It is not true that {}.", claim));
}

// Whether `action` ended without a refusal.
bool is_accepted(const auto& action) {
  try {
    action();
    return true;
  } catch (const Error& error) {
    expect(*error.what() != '\0', "a refusal has a message");
    return false;
  }
}

// Removes the first byte, which picks one of `count` members of a family. In seeds it is a digit: '0' is the first.
inline unsigned take_choice(std::string_view& input, unsigned count) {
  if (input.empty()) return 0;
  const auto digit = static_cast<std::uint8_t>(input.front() - '0');
  input.remove_prefix(1);
  return digit % count;
}

// Removes what stands before the separator, and that too. In seeds, "\n%%\n" parts files and messages.
inline std::string_view take_field(std::string_view& input, std::string_view separator = "\n%%\n") {
  const std::string_view field = input.substr(0, input.find(separator));
  input.remove_prefix(std::min(input.size(), field.size() + separator.size()));
  return field;
}

// Whether ranges such as 1..9999 may make a job that is lawful but large. One of those costs as much as a million other
// inputs, and the tests of limits cover them.
inline bool asks_for_much(std::string_view input) {
  constexpr std::string_view digits = "0123456789";
  double rows = 1;
  for (std::size_t dots = 0; (dots = input.find("..", dots)) != std::string_view::npos; dots += 2) {
    const std::string_view before = input.substr(0, dots);
    const std::string_view after = input.substr(dots + (input.substr(dots).starts_with("..-") ? 3 : 2));
    const std::size_t first = before.size() - (before.find_last_not_of(digits) + 1);
    const std::size_t last = std::min(after.size(), after.find_first_not_of(digits));
    rows *= std::pow(10, std::max(first, last));
  }
  return rows > 1000;
}

}  // namespace taskbag::fuzz
