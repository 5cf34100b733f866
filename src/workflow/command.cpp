#include "workflow/command.h"

#include <vector>

namespace taskbag::workflow {

CommandBytes::CommandBytes(const pb::Template& command, std::size_t columns) : uses(columns) {
  for (const pb::Template::Word& word : command.words()) add(word);
}

void CommandBytes::add(const pb::Template::Word& word) {
  ++text;
  for (const pb::Template::Piece& piece : word.pieces()) {
    text += piece.text().size();
    if (piece.has_column()) ++uses[piece.column()];
  }
}

std::size_t CommandBytes::with(std::span<const Values> row) const {
  std::size_t bytes = text;
  for (std::size_t column = 0; column < uses.size(); ++column) {
    if (uses[column] == 0) continue;
    for (const std::string_view value : row[column]) bytes += uses[column] * (value.size() + 1);
  }
  return bytes;
}

std::vector<Values> as_values(std::span<const std::string_view> row) {
  std::vector<Values> values;
  values.reserve(row.size());
  for (const std::string_view& cell : row) values.emplace_back(&cell, 1);
  return values;
}

pb::Command expand(const pb::Template& command, std::span<const std::string_view> row) {
  const std::vector<Values> values = as_values(row);
  pb::Command expanded;
  if (command.shell()) {
    ShellScript(command).expand("-c", values, expanded);
  } else {
    expand_arguments(command, values, expanded);
  }
  return expanded;
}

void expand_word(const pb::Template::Word& word, std::span<const Values> row, std::string& text) {
  for (const pb::Template::Piece& piece : word.pieces()) {
    if (!piece.has_column()) {
      text += piece.text();
      continue;
    }
    const Values values = row[piece.column()];
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (i > 0) text += ' ';
      text += values[i];
    }
  }
}

void expand_arguments(const pb::Template& words, std::span<const Values> row, pb::Command& command) {
  for (const pb::Template::Word& word : words.words()) {
    if (word.pieces_size() == 1 && word.pieces(0).has_column()) {
      for (const std::string_view value : row[word.pieces(0).column()]) command.add_argv()->assign(value);
    } else {
      expand_word(word, row, *command.add_argv());
    }
  }
}

}  // namespace taskbag::workflow
