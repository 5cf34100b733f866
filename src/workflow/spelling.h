#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

// Names as people type them.
namespace taskbag::workflow {

std::string_view trim(std::string_view text);
// Lowers the ASCII letters.
std::string fold_case(std::string_view text);

// The name that `typed` is most likely a slip for.
std::optional<std::string> closest(std::string_view typed, std::span<const std::string> names);
// `Did you mean "alpha"?` if a name is close, and else `There are "a", "b" and "c".`
std::string suggest(std::string_view typed, std::span<const std::string> names);
// `"a", "b" and "c"`, cut short if there are many.
std::string quoted_list(std::span<const std::string> names);

}  // namespace taskbag::workflow
