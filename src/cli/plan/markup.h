#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <iterator>
#include <string>
#include <string_view>

// What the parts of the page share.
namespace taskbag::cli {

template <class... Values>
void emit(std::string& html, fmt::format_string<Values...> markup, Values&&... values) {
  fmt::format_to(std::back_inserter(html), markup, std::forward<Values>(values)...);
}

// Users' text, safe between tags and inside quotes.
std::string escaped(std::string_view text);

// In CSS.
std::string workflow_colour(std::size_t workflow);

}  // namespace taskbag::cli
