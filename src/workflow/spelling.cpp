#include "workflow/spelling.h"

#include <fmt/core.h>

#include <algorithm>
#include <locale>
#include <numeric>
#include <vector>

namespace taskbag::workflow {

namespace {

// Insertions, deletions, replacements and swaps of neighbours.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> older(b.size() + 1);
  std::vector<std::size_t> old(b.size() + 1);
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::string_view trim(std::string_view text) {
  const auto is_space = [](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

std::string fold_case(std::string_view text) {
  std::string folded(text);
  for (char& c : folded) c = std::tolower(c, std::locale::classic());
  return folded;
}

std::optional<std::string> closest(std::string_view typed, std::span<const std::string> names) {
  constexpr std::size_t longest = 255;
  if (typed.size() > longest) return std::nullopt;
  const std::string folded = fold_case(typed);
  std::optional<std::string> best;
  std::size_t least = std::min<std::size_t>((typed.size() + 1) / 3, 3) + 1;
  for (const std::string& name : names) {
    if (name.size() > typed.size() + least) continue;
    if (const std::size_t distance = edit_distance(folded, fold_case(name)); distance < least) {
      least = distance;
      best = name;
    }
  }
  return best;
}

std::string suggest(std::string_view typed, std::span<const std::string> names) {
  if (const auto name = closest(typed, names)) return fmt::format(R"(Did you mean "{}"?)", *name);
  if (names.empty()) return "There are none.";
  return fmt::format("There {} {}.", names.size() == 1 ? "is only" : "are", quoted_list(names));
}

std::string quoted_list(std::span<const std::string> names) {
  constexpr std::size_t most = 16;
  std::string list;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (i == most) return fmt::format("{} and {} more", list, names.size() - most);
    if (i > 0) list += i + 1 == names.size() ? " and " : ", ";
    list += fmt::format(R"("{:.80}")", names[i]);
  }
  return list;
}

}  // namespace taskbag::workflow
