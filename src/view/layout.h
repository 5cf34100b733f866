#pragma once

#include <string>
#include <string_view>
#include <vector>

// Users' text among taskbag's own.
namespace taskbag::inline view {

// One short line, with control characters spelled out.
std::string printable(std::string_view text, std::size_t most_bytes = 200);

// As a POSIX shell would read it back.
std::string shell_word(std::string_view word);

template <class Words>
std::string shell_line(const Words& words) {
  std::string line;
  for (const auto& word : words) line += (line.empty() ? "" : " ") + shell_word(word);
  return line;
}

// Aligned columns. The first row is the heading.
using Row = std::vector<std::string>;
std::string table(const std::vector<Row>& rows);

// A line of CSV in which no cell is taken for a formula by a spreadsheet.
std::string csv_line(const Row& cells);

}  // namespace taskbag::inline view
