#pragma once

#include <csv.h>

#include <cstddef>
#include <string>
#include <string_view>

#include "workflow/refusal.h"
#include "workflow/table.h"

namespace taskbag::workflow {

// Reads the rows of CSV text one by one, and keeps every byte of their cells. It skips rows with only blank cells.
class CsvRows {
 public:
  // `start` is the place of the text's first line.
  CsvRows(std::string_view text, char separator, Place start);
  CsvRows(const CsvRows&) = delete;
  CsvRows(CsvRows&&) = delete;
  CsvRows& operator=(const CsvRows&) = delete;
  CsvRows& operator=(CsvRows&&) = delete;
  ~CsvRows();

  // False at the end. Refuses quotes that leave the end of a cell in doubt.
  bool next();
  const Cells& cells() const { return cells_; }
  // Where the row starts.
  const Place& place() const { return place_; }

 private:
  static void on_cell(void* data, std::size_t size, void* self);
  static void on_row(int ending, void* self);
  void parse(std::string_view line);

  csv_parser parser_{};
  std::string_view rest_;
  Place place_;
  std::size_t next_line_;
  Cells cells_;
  bool complete_ = false;
  bool blank_ = true;
};

}  // namespace taskbag::workflow
