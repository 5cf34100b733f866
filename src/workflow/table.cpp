#include "workflow/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <optional>
#include <utility>

#include "os/text.h"
#include "taskbag/limits.h"
#include "workflow/input_file.h"
#include "workflow/part_writer.h"
#include "workflow/placeholders.h"
#include "workflow/refusal.h"
#include "workflow/spelling.h"

namespace taskbag::workflow {

namespace {

struct Range {
  std::int64_t first = 0;
  std::int64_t last = 0;
  std::int64_t step = 1;
  std::size_t width = 0;
};

// Removes what stands before the next separator from `text`, and the separator too.
std::string_view take_until(std::string_view& text, std::string_view separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), taken.size() + separator.size()));
  return taken;
}

// At most 18 digits, so that the difference of two cannot overflow.
bool parse_integer(std::string_view text, std::int64_t& number) {
  constexpr std::int64_t bound = 1'000'000'000'000'000'000;
  constexpr std::size_t longest = 40;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() && text.size() <= longest && number > -bound && number < bound;
}

std::optional<Range> parse_range(std::string_view text) {
  if (text.ends_with("..")) return std::nullopt;
  const std::string_view first = take_until(text, "..");
  const std::string_view last = take_until(text, "..");
  Range range;
  if (!parse_integer(first, range.first) || !parse_integer(last, range.last)) return std::nullopt;
  if (!text.empty() && !parse_integer(text, range.step)) return std::nullopt;
  const auto is_padded = [](std::string_view end) { return end != "0" && (end[0] == '0' || end.starts_with("-0")); };
  if (is_padded(first) || is_padded(last)) range.width = std::max(first.size(), last.size());
  return range;
}

// Splits "NAME=REST". An option without a name gets `unnamed`.
std::pair<std::string, std::string_view> split_name(std::string_view option, std::string_view unnamed) {
  const std::size_t equals = option.find('=');
  const std::string_view name = option.substr(0, equals);
  if (equals == std::string_view::npos || !looks_like_name(name)) return {std::string(unnamed), option};
  return {std::string(name), option.substr(equals + 1)};
}

}  // namespace

bool is_range(std::string_view text) { return parse_range(text).has_value(); }

std::size_t range_size(std::string_view text) {
  const std::optional<Range> range = parse_range(text);
  if (!range || range->step == 0) refuse(R"("{}" is not a range. Write 1..100, 0..100..5 or 001..100.)", text);
  const std::int64_t distance = range->step > 0 ? range->last - range->first : range->first - range->last;
  if (distance == -1) return 0;  // "1..N" for N = 0
  if (distance < 0) {
    refuse("The range {} never reaches its end. Write {}..{}..{}.", text, range->first, range->last, -range->step);
  }
  const std::int64_t count = (distance / std::abs(range->step)) + 1;
  if (std::cmp_greater(count, limits::job_tasks)) {
    refuse("The range {} has {}, and a job can have {}. Split it into several jobs.", text,
           os::counted(static_cast<std::uint64_t>(count), "number"), os::counted(limits::job_tasks, "task"));
  }
  return static_cast<std::size_t>(count);
}

void check_ranges(const std::vector<std::string>& options) {
  double rows = 1;
  for (const std::string& option : options) {
    rows *= static_cast<double>(std::max<std::size_t>(range_size(split_name(option, "n").second), 1));
    check_job_size(rows, 0);
  }
}

Cells range_cells(std::string_view text) {
  const auto count = static_cast<std::int64_t>(range_size(text));
  const Range range = parse_range(text).value_or(Range());
  Cells cells;
  fmt::memory_buffer digits;
  for (std::int64_t i = 0; i < count; ++i) {
    digits.clear();
    fmt::format_to(fmt::appender(digits), "{:0{}}", range.first + (i * range.step), range.width);
    cells.add({digits.data(), digits.size()});
  }
  return cells;
}

Table range_table(std::string_view option) {
  const auto [name, range] = split_name(option, "n");
  return {.origin = fmt::format("--range {}", option), .columns = {name}, .cells = range_cells(range)};
}

Table lines_table(const std::string& option, bool nul_separated) {
  std::error_code ignored;
  auto [name, rest] = split_name(option, "line");
  if (std::filesystem::exists(option, ignored)) std::tie(name, rest) = std::pair("line", std::string_view(option));
  const std::string path(rest);
  Table table{.origin = input_name(path), .columns = {name}};

  const std::string content = nul_separated ? read_bytes(path) : read_text(path);
  std::string_view separator = content.find('\n') == std::string::npos ? "\r" : "\n";
  if (nul_separated) separator = std::string_view("\0", 1);
  for (std::string_view text = content; !text.empty();) {
    std::string_view line = take_until(text, separator);
    while (!nul_separated && line.ends_with('\r')) line.remove_suffix(1);
    if ((nul_separated ? line : trim(line)).empty()) continue;
    table.cells.add(line);
    if (!nul_separated && table.warnings.empty() && line.ends_with(' ')) {
      table.warnings.push_back(
          fmt::format(R"("{:.80}" in {} ends with a space, which the command gets too.)", line, table.origin));
    }
  }
  return table;
}

Table list_table(std::string_view option) {
  auto [name, values] = split_name(option, "");
  if (name.empty() || values.empty()) refuse(R"("{}" is not a parameter list. Write --param name=a,b,c.)", option);
  Table table{.origin = "--param " + name, .columns = {name}};
  for (auto count = std::ranges::count(values, ',') + 1; count > 0; --count) table.cells.add(take_until(values, ","));
  return table;
}

}  // namespace taskbag::workflow
