#pragma once

#include <string_view>

namespace taskbag::bag {

// Whoever supplies workers keeps a sentence under such a key in the key-value table, to be shown for tasks that wait.
inline constexpr std::string_view note_prefix = "notes/";

}  // namespace taskbag::bag
