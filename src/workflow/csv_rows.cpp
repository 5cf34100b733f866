#include "workflow/csv_rows.h"

#include <utility>

#include "taskbag/units.h"
#include "workflow/input_file.h"
#include "workflow/spelling.h"

namespace taskbag::workflow {

namespace {

// Without these, a quote that is never closed silently swallows the rows after it.
constexpr unsigned char strict = CSV_STRICT | CSV_STRICT_FINI;

}  // namespace

CsvRows::CsvRows(std::string_view text, char separator, Place start)
    : rest_(text), place_(std::move(start)), next_line_(place_.line) {
  csv_init(&parser_, strict | CSV_REPALL_NL);
  csv_set_delim(&parser_, static_cast<unsigned char>(separator));
  csv_set_space_func(&parser_, [](unsigned char) { return 0; });
  csv_set_blk_size(&parser_, 64 * KiB);
}

CsvRows::~CsvRows() { csv_free(&parser_); }

bool CsvRows::next() {
  for (blank_ = true; blank_ && !rest_.empty();) {
    cells_.clear();
    place_.line = next_line_;
    // A line at a time, because libcsv does not count them.
    for (complete_ = false; !complete_ && !rest_.empty(); ++next_line_) parse(take_line(rest_));
    if (!complete_ && csv_fini(&parser_, on_cell, on_row, this) != 0) {
      refuse(place_, R"(a quote is never closed. Close it, and write "" for a quote inside a quoted cell.)");
    }
  }
  return !blank_;
}

void CsvRows::parse(std::string_view line) {
  for (std::size_t parsed = 0;; ++parsed) {
    parsed += csv_parse(&parser_, line.data() + parsed, line.size() - parsed, on_cell, on_row, this);
    if (parsed == line.size()) return;
    if (parser_.quoted != 0) {
      refuse(place_,
             R"(a quote is not closed, or text follows the closing quote{}. End the cell with its quote, and write "" )"
             "for a quote inside it.",
             next_line_ == place_.line ? "" : fmt::format(" in line {}", next_line_));
    }
    const std::string_view before = line.substr(0, line.substr(0, parsed).find_last_not_of(' ') + 1);
    if (before.empty() || before.back() == static_cast<char>(csv_get_delim(&parser_))) {
      refuse(place_,
             "a space stands before a quote, so the quote may or may not be part of the cell. Remove the space.");
    }
    // A quote in the middle of a cell that is not quoted, as in `5" disk`, can only be text.
    csv_set_opts(&parser_, CSV_REPALL_NL);
    csv_parse(&parser_, &line[parsed], 1, on_cell, on_row, this);
    csv_set_opts(&parser_, strict | CSV_REPALL_NL);
  }
}

void CsvRows::on_cell(void* data, std::size_t size, void* self) {
  auto& rows = *static_cast<CsvRows*>(self);
  const std::string_view cell(static_cast<const char*>(data), size);
  rows.cells_.add(cell);
  rows.blank_ = rows.blank_ && trim(cell).empty();
}

void CsvRows::on_row(int /*ending*/, void* self) { static_cast<CsvRows*>(self)->complete_ = true; }

}  // namespace taskbag::workflow
