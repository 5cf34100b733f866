#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <string>
#include <utility>

#include "taskbag/error.h"

namespace taskbag::workflow {

// Where something stands in a user's file.
struct Place {
  std::string file;
  std::size_t line = 0;  // From 1.
};

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(ErrorCode::bad_input, fmt::format(message, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void refuse(const Place& place, fmt::format_string<Args...> message, Args&&... args) {
  refuse("{}, line {}: {}", place.file, place.line, fmt::format(message, std::forward<Args>(args)...));
}

// Runs `action`, and adds the place to any refusal.
template <class Action>
auto at(const Place& place, Action action) {
  try {
    return action();
  } catch (const Error& error) {
    refuse(place, "{}", error.what());
  }
}

}  // namespace taskbag::workflow
