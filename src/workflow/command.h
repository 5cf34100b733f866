#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proto/model.pb.h"
#include "workflow/shell_script.h"

namespace taskbag::workflow {

// How the size of a command follows from its row, so that one too large can be refused before it is made.
struct CommandBytes {
  CommandBytes(const pb::Template& command, std::size_t columns);
  void add(const pb::Template::Word& word);
  // As if each placeholder were replaced by its values.
  std::size_t with(std::span<const Values> row) const;

  std::size_t text = 0;
  std::vector<std::size_t> uses;  // Of each column.
};

// Each cell as a list of one, which points into `row`.
std::vector<Values> as_values(std::span<const std::string_view> row);

// The command of one row of a sweep. Every column that the template names is in `row`.
pb::Command expand(const pb::Template& command, std::span<const std::string_view> row);

// Appends the word to `text`, with spaces between the values of a list.
void expand_word(const pb::Template::Word& word, std::span<const Values> row, std::string& text);
// Appends the argv of a template that is no script. A word that is nothing but a list gives an argument for each value.
void expand_arguments(const pb::Template& words, std::span<const Values> row, pb::Command& command);

}  // namespace taskbag::workflow
