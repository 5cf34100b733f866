#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace taskbag::workflow {

// Byte strings, end to end in one block of less than 4G.
class Cells {
 public:
  void add(std::string_view cell) {
    data_ += cell;
    bounds_.push_back(static_cast<std::uint32_t>(data_.size()));
  }
  void clear() {
    data_.clear();
    bounds_.resize(1);
  }

  std::size_t size() const { return bounds_.size() - 1; }
  std::size_t bytes() const { return data_.size(); }
  std::string_view operator[](std::size_t i) const { return {data_.data() + bounds_[i], bounds_[i + 1] - bounds_[i]}; }

 private:
  std::string data_;
  std::vector<std::uint32_t> bounds_{0};
};

// One source of a sweep's rows.
struct Table {
  std::string origin;                // What messages call it.
  std::vector<std::string> columns;  // None only for an empty CSV file.
  Cells cells;                       // Row after row.
  std::vector<std::string> warnings;

  std::size_t rows() const { return columns.empty() ? 0 : cells.size() / columns.size(); }
  std::string_view cell(std::size_t row, std::size_t column) const { return cells[(row * columns.size()) + column]; }
};

// "[NAME=]A..B[..STEP]"
Table range_table(std::string_view option);
// "[NAME=]FILE"
Table lines_table(const std::string& option, bool nul_separated);
// "NAME=A,B,C"
Table list_table(std::string_view option);

// Whether `text` has the form A..B or A..B..STEP.
bool is_range(std::string_view text);
// Both ends are included. If either has a leading zero, all numbers are padded to the same width.
Cells range_cells(std::string_view text);
// How many cells that would make, without making them.
std::size_t range_size(std::string_view text);
// Refuses these arguments of range_table() if their product is too large, before any is made.
void check_ranges(const std::vector<std::string>& options);

}  // namespace taskbag::workflow
