#include "workflow/csv_table.h"

#include <algorithm>
#include <optional>
#include <set>
#include <tuple>

#include "os/text.h"
#include "workflow/csv_rows.h"
#include "workflow/input_file.h"
#include "workflow/refusal.h"
#include "workflow/spelling.h"

namespace taskbag::workflow {

namespace {

struct Row {
  std::size_t line = 0;
  std::vector<std::string> cells;  // Trimmed.

  std::size_t filled() const { return cells.size() - static_cast<std::size_t>(std::ranges::count(cells, "")); }
  bool could_be_title() const { return (filled() == 1 && !cells.front().empty()) || cells.front().starts_with('#'); }
};

// The first rows, as one separator splits them.
struct Sample {
  char separator = ',';
  std::vector<Row> rows;
};

struct Layout {
  char separator = ',';
  std::size_t titles = 0;  // Rows above the header.
};

Row trimmed_row(const CsvRows& rows) {
  Row row{.line = rows.place().line};
  for (std::size_t i = 0; i < rows.cells().size(); ++i) row.cells.emplace_back(trim(rows.cells()[i]));
  return row;
}

Sample take_sample(std::string_view text, char separator, const Place& start) {
  constexpr std::size_t enough = 50;
  Sample sample{.separator = separator};
  CsvRows rows(text, separator, start);
  try {
    while (sample.rows.size() < enough && rows.next()) sample.rows.push_back(trimmed_row(rows));
  } catch (const Error&) {
    return sample;  // Most likely the wrong separator. If not, reading the whole table meets the error again.
  }
  return sample;
}

// The header is the first of the rows that hold the most of the names.
std::optional<Layout> layout_by_names(std::span<const Sample> samples, std::span<const std::string> mentioned) {
  std::set<std::string> names;
  for (const std::string& name : mentioned) names.insert(fold_case(name));
  names.erase("");

  std::optional<Layout> best;
  std::tuple<std::size_t, bool> best_rank{0, true};
  for (const Sample& sample : samples) {
    for (std::size_t i = 0; i < sample.rows.size(); ++i) {
      const Row& row = sample.rows[i];
      std::set<std::string> found;
      for (const std::string& cell : row.cells) {
        if (names.contains(fold_case(cell))) found.insert(fold_case(cell));
      }
      // One name in a row may be chance, so then nothing above that row may look like a header.
      const auto is_smaller = [&](const Row& above) { return above.could_be_title() || above.filled() < row.filled(); };
      if (found.size() == 1 && !std::ranges::all_of(std::span(sample.rows).first(i), is_smaller)) continue;
      if (const std::tuple rank{found.size(), !row.could_be_title()}; rank > best_rank) {
        best_rank = rank;
        best = {.separator = sample.separator, .titles = i};
      }
    }
  }
  return best;
}

// The header is the first row that is no title, under the separator that gives the most rows its width.
std::optional<Layout> layout_by_shape(std::span<const Sample> samples) {
  std::optional<Layout> best;
  std::tuple<std::size_t, std::size_t> best_rank;
  for (const Sample& sample : samples) {
    const auto header = std::ranges::find_if_not(sample.rows, &Row::could_be_title);
    if (header == sample.rows.end()) continue;
    const auto titles = static_cast<std::size_t>(header - sample.rows.begin());
    const auto fitting = static_cast<std::size_t>(std::ranges::count_if(
        header, sample.rows.end(), [&](const Row& row) { return row.cells.size() == header->cells.size(); }));
    if (const std::tuple rank{fitting, header->cells.size()}; rank > best_rank && (titles == 0 || fitting > 1)) {
      best_rank = rank;
      best = {.separator = sample.separator, .titles = titles};
    }
  }
  return best;
}

Layout find_layout(std::string_view text, std::string_view separators, const Place& start,
                   std::span<const std::string> mentioned) {
  std::vector<Sample> samples;
  for (const char separator : separators) samples.push_back(take_sample(text, separator, start));
  if (const auto layout = layout_by_names(samples, mentioned)) return *layout;

  const auto starts_narrow = [](const Sample& s) { return s.rows.empty() || s.rows.front().cells.size() == 1; };
  const bool wants_only_column = std::ranges::count(mentioned, "") > 0;
  const bool one_column = wants_only_column && std::ranges::all_of(samples, starts_narrow);
  if (const auto layout = layout_by_shape(samples); layout && !one_column) return *layout;

  const std::vector<Row>& rows = samples.front().rows;
  // In a single column nothing but its name tells the header from a title or a value.
  const bool stands_apart = rows.size() > 2 && rows[1].line > rows[0].line + 1 && rows[2].line == rows[1].line + 1;
  if (stands_apart || (rows.size() > 1 && (wants_only_column || rows[0].cells.front().starts_with("# ")))) {
    refuse(Place{start.file, rows[0].line},
           R"("{0}" may be the header, or a title above it. Put the column's name between the command's braces, as )"
           "in {{{0}}}. A list without a header needs --lines.",
           rows[0].cells.front());
  }
  return {.separator = separators.front()};
}

// Removes a first line such as "sep=;", which spreadsheets understand, and returns the separators to consider.
std::string take_separators(std::string_view& text, Place& start) {
  std::string_view rest = text;
  std::string_view line = take_line(rest);
  if (line.starts_with('"')) line.remove_prefix(1);
  constexpr std::string_view prefix = "sep=";
  if (line.size() <= prefix.size() || fold_case(line.substr(0, prefix.size())) != prefix) return ",;\t|";
  const char separator = line[prefix.size()];
  if (separator == '\r' || separator == '\n') return ",;\t|";
  text = rest;
  ++start.line;
  return {separator};
}

void check_header(const Row& header, const Place& place) {
  std::set<std::string_view> seen;
  for (const std::string& name : header.cells) {
    if (!name.empty() && !seen.insert(name).second) {
      refuse(place, R"(the header has two columns called "{}". Rename one, or add a header if this is a row.)", name);
    }
  }
}

void read_body(CsvRows& rows, const Row& header, Table& table) {
  const std::size_t width = header.cells.size();
  std::size_t named_width = width;
  while (header.cells[named_width - 1].empty()) --named_width;
  while (rows.next()) {
    const Cells& cells = rows.cells();
    if (cells.size() < named_width || cells.size() > width) {
      refuse(rows.place(), "this row has {}, but the header in line {} has {}. {}", os::counted(cells.size(), "cell"),
             header.line, width,
             cells.size() > width ? "Put a cell that holds the separator in double quotes."
                                  : "Add the missing cells, even if they are empty, or remove the row.");
    }
    bool repeats_header = named_width > 1;
    for (std::size_t i = 0; i < width; ++i) {
      const std::string_view cell = i < cells.size() ? cells[i] : "";
      table.cells.add(cell);
      repeats_header = repeats_header && cell == header.cells[i];
    }
    if (repeats_header) refuse(rows.place(), "this row repeats the header. Remove it.");
  }
}

template <class Predicate>
bool every_cell(const Table& table, std::size_t column, Predicate holds) {
  for (std::size_t row = 0; row < table.rows(); ++row) {
    if (!holds(table.cell(row, column))) return false;
  }
  return true;
}

// A column without a name is dropped if it is empty, as surplus separators make one. Otherwise it gets a name.
void settle_unnamed_columns(Table& table) {
  std::vector<std::size_t> kept;
  std::vector<std::string> names;
  for (std::size_t column = 0; column < table.columns.size(); ++column) {
    const std::string& name = table.columns[column];
    if (name.empty() && every_cell(table, column, [](std::string_view cell) { return trim(cell).empty(); })) continue;
    kept.push_back(column);
    names.push_back(name.empty() ? fmt::format("column{}", column + 1) : name);
  }
  if (kept.size() < table.columns.size()) {
    Cells cells;
    for (std::size_t row = 0; row < table.rows(); ++row) {
      for (const std::size_t column : kept) cells.add(table.cell(row, column));
    }
    table.cells = std::move(cells);
  }
  table.columns = std::move(names);
}

// In "a, b" the space belongs to the separator, if the header has it too.
void drop_spaces_after_separators(Table& table, const Cells& header) {
  std::vector<bool> is_spaced(table.columns.size());
  for (std::size_t column = 1; column < std::min(header.size(), is_spaced.size()); ++column) {
    is_spaced[column] = header[column].starts_with(' ') &&
                        every_cell(table, column, [](std::string_view cell) { return cell.empty() || cell[0] == ' '; });
  }
  if (std::ranges::count(is_spaced, true) == 0) return;
  Cells cells;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    for (std::size_t column = 0; column < is_spaced.size(); ++column) {
      const std::string_view cell = table.cell(row, column);
      cells.add(is_spaced[column] ? cell.substr(std::min(cell.find_first_not_of(' '), cell.size())) : cell);
    }
  }
  table.cells = std::move(cells);
}

void warn_of_padding(Table& table) {
  for (std::size_t column = 0; column < table.columns.size() && table.rows() > 0; ++column) {
    if (every_cell(table, column, [](std::string_view cell) { return cell.starts_with(' ') || cell.ends_with(' '); })) {
      table.warnings.push_back(
          fmt::format(R"(Every cell under "{}" in {} starts or ends with a space, which the command gets too.)",
                      table.columns[column], table.origin));
      return;
    }
  }
}

// Whether a row holds units or totals cannot be known, so it runs like any other.
void warn_of_odd_rows(Table& table) {
  if (table.rows() < 3) return;
  const auto warn = [&](std::string_view which, std::string_view what) {
    table.warnings.push_back(
        fmt::format("The {} row of {} looks like {}. It is a task like the others, unless you remove it.", which,
                    table.origin, what));
  };
  const auto has_digit = [](std::string_view cell) { return cell.find_first_of("0123456789") != std::string::npos; };
  const auto is_number = [&](std::string_view cell) {
    return has_digit(cell) && cell.find_first_not_of("0123456789+-., ") == std::string::npos;
  };
  bool words_above_numbers = false;
  for (std::size_t column = 0; column < table.columns.size(); ++column) {
    const std::string_view first = table.cell(0, column);
    const auto fits = [&](std::string_view cell) { return cell.data() == first.data() || is_number(cell); };
    if (is_number(first)) {
      words_above_numbers = false;
      break;
    }
    words_above_numbers =
        words_above_numbers || (!first.empty() && !has_digit(first) && every_cell(table, column, fits));
  }
  if (words_above_numbers) warn("first", "units, not values");
  const std::string label = fold_case(trim(table.cell(table.rows() - 1, 0)));
  if (table.columns.size() > 1 && (label.starts_with("total") || label == "grand total")) warn("last", "a total");
}

}  // namespace

Table csv_table(const std::string& path, std::span<const std::string> mentioned) {
  const std::string content = read_text(path);
  std::string_view text = content;
  Place start{input_name(path), 1};
  if (text.starts_with("```")) refuse(start, "this is a Markdown fence. Remove it, and the one that closes it.");
  const std::string separators = take_separators(text, start);
  const Layout layout = find_layout(text, separators, start, mentioned);

  CsvRows rows(text, layout.separator, start);
  for (std::size_t i = 0; i <= layout.titles; ++i) {
    if (!rows.next()) return {.origin = start.file};
  }
  const Cells typed_header = rows.cells();
  const Row header = trimmed_row(rows);
  check_header(header, rows.place());
  Table table{.origin = start.file, .columns = header.cells};
  if (layout.titles > 0) {
    table.warnings.push_back(
        fmt::format("The header of {} is in line {}. What stands above it is skipped.", start.file, header.line));
  }
  read_body(rows, header, table);
  drop_spaces_after_separators(table, typed_header);
  settle_unnamed_columns(table);
  warn_of_padding(table);
  warn_of_odd_rows(table);
  return table;
}

}  // namespace taskbag::workflow
