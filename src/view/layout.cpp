#include "view/layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

namespace taskbag::inline view {

namespace {

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) == 0x80U; }

std::size_t width(std::string_view text) { return text.size() - std::ranges::count_if(text, continues_character); }

bool is_formula(std::string_view cell) {
  if (cell.starts_with('\t') || cell.starts_with('\r')) return true;
  cell.remove_prefix(std::min(cell.size(), cell.find_first_not_of(" \n")));
  if (cell.find_first_of("=+-@") != 0) return false;
  double number = 0;
  const bool is_signed_number = cell.find_first_of("+-") == 0 && cell.find_first_of("0123456789.") == 1 &&
                                std::from_chars(cell.begin() + 1, cell.end(), number).ptr == cell.end();
  return !is_signed_number;
}

std::string enclose(std::string_view text, char quote, std::string_view escaped_quote) {
  std::string enclosed(1, quote);
  for (const char& byte : text) enclosed += byte == quote ? escaped_quote : std::string_view(&byte, 1);
  return enclosed + quote;
}

}  // namespace

std::string printable(std::string_view text, std::size_t most_bytes) {
  std::string shown;
  for (const char byte : text) {
    if (shown.size() >= most_bytes && !continues_character(byte)) return shown + "...";
    const auto code = static_cast<unsigned char>(byte);
    if (code >= ' ' && code != 0x7f) {
      shown += byte;
    } else {
      shown += byte == '\n' ? "\\n" : byte == '\t' ? "\\t" : fmt::format("\\x{:02x}", code);
    }
  }
  return shown;
}

std::string shell_word(std::string_view word) {
  const auto is_plain = [](unsigned char byte) {
    return std::isalnum(byte) != 0 || std::string_view("%+,-./:=@_").find(static_cast<char>(byte)) != std::string::npos;
  };
  return !word.empty() && std::ranges::all_of(word, is_plain) ? std::string(word) : enclose(word, '\'', R"('\'')");
}

std::string table(const std::vector<Row>& rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], width(row[column]));
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      text += row[column] + std::string(widths[column] - width(row[column]) + 2, ' ');
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string csv_line(const Row& cells) {
  std::string line;
  for (const std::string& cell : cells) {
    const std::string safe = is_formula(cell) ? "'" + cell : cell;
    // Some spreadsheets also split at semicolons and tabs.
    line += safe.find_first_of(",;\t\"\r\n") == std::string::npos ? safe : enclose(safe, '"', R"("")");
    line += ',';
  }
  line.back() = '\n';
  return line;
}

}  // namespace taskbag::inline view
