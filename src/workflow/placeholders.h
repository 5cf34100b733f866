#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proto/model.pb.h"

namespace taskbag::workflow {

// What placeholders can name.
struct Columns {
  std::vector<std::string> names;
  // For messages: `runs.csv has no column "alhpa".`
  std::string owner;
  std::string noun = "column";
};

// Finds `{}` and `{name}` in a word. Braces that cannot hold a name, and `${...}`, are text; so are `{{}}` and
// `{{name}}`, less one pair of braces. Refuses a name that is no column's.
pb::Template::Word parse_word(std::string_view text, const Columns& columns);
pb::Template::Word literal_word(std::string_view text);

// What stands between the braces of everything that may be a placeholder, before the columns are known.
std::vector<std::string> mentioned_names(std::span<const std::string> words);

// Letters, digits, "_", "-", "." and inner spaces.
bool looks_like_name(std::string_view text);

}  // namespace taskbag::workflow
