#include "workflow/placeholders.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <optional>

#include "workflow/refusal.h"
#include "workflow/spelling.h"

namespace taskbag::workflow {

namespace {

// What stands inside the pair of braces that opens at `open`, unless it holds further braces or is the shell's.
std::optional<std::string_view> braced(std::string_view text, std::size_t open) {
  if (open >= text.size() || text[open] != '{' || (open > 0 && text[open - 1] == '$')) return std::nullopt;
  const std::size_t close = text.find_first_of("{}", open + 1);
  if (close == std::string_view::npos || text[close] != '}') return std::nullopt;
  return text.substr(open + 1, close - open - 1);
}

// The same for `{{...}}`.
std::optional<std::string_view> doubly_braced(std::string_view text, std::size_t open) {
  const auto inner = text[open] == '{' ? braced(text, open + 1) : std::nullopt;
  return inner && text.substr(open + inner->size() + 3).starts_with('}') ? inner : std::nullopt;
}

// Passed on as text, these would send every task's output to one file.
bool is_gnu_parallels(std::string_view name) {
  static constexpr std::array<std::string_view, 6> names{".", "/", "//", "/.", "#", "%"};
  return std::ranges::count(names, name) > 0;
}

// Whether braces around `name` are a placeholder, be it a right or a mistaken one.
bool is_placeholder(std::string_view name, const Columns& columns) {
  if (name.empty() || looks_like_name(name) || is_gnu_parallels(name)) return true;
  const auto near = closest(name, columns.names);
  return std::ranges::count(columns.names, name) > 0 || (near && !looks_like_name(*near));
}

std::uint32_t find_column(std::string_view name, const Columns& columns) {
  const std::vector<std::string>& names = columns.names;
  const auto index_of = [&](std::string_view known) {
    return static_cast<std::uint32_t>(std::ranges::find(names, known) - names.begin());
  };
  if (name.empty()) {
    if (names.size() == 1) return 0;
    if (names.empty()) refuse("{{}} stands for nothing here. Write {{{{}}}} for the braces themselves.");
    refuse("{{}} could stand for any of {}. Name one, as in {{{}}}, or write {{{{}}}} for the braces themselves.",
           quoted_list(names), names.front());
  }
  if (const std::uint32_t exact = index_of(name); exact < names.size()) return exact;
  std::vector<std::string> alike;
  for (const std::string& known : names) {
    if (fold_case(known) == fold_case(name)) alike.push_back(known);
  }
  if (alike.size() == 1) return index_of(alike.front());
  if (!alike.empty()) refuse("{{{}}} could stand for any of {}. Use the letter case of one.", name, quoted_list(alike));
  if (is_gnu_parallels(name)) {
    refuse(R"({{{0}}} is GNU parallel's. Here a shell does such things, as in --shell -- 'f={{}}; echo "${{f%.*}}" )"
           R"($TASKBAG_TASK'. If the braces are meant for the program, write {{{{{0}}}}}.)",
           name);
  }
  refuse(R"({0} has no {1} "{2}". {3} If the braces are meant for the program, write {{{{{2}}}}}.)", columns.owner,
         columns.noun, name, suggest(name, names));
}

void add_text(pb::Template::Word& word, std::string_view text) {
  if (word.pieces().empty() || !word.pieces().rbegin()->has_text()) word.add_pieces();
  word.mutable_pieces()->rbegin()->mutable_text()->append(text);
}

}  // namespace

pb::Template::Word parse_word(std::string_view text, const Columns& columns) {
  pb::Template::Word word;
  for (std::size_t i = 0; i < text.size();) {
    if (const auto escaped = doubly_braced(text, i); escaped && is_placeholder(*escaped, columns)) {
      add_text(word, text.substr(i + 1, escaped->size() + 2));
      i += escaped->size() + 4;
    } else if (const auto name = braced(text, i); name && is_placeholder(*name, columns)) {
      word.add_pieces()->set_column(find_column(*name, columns));
      i += name->size() + 2;
    } else {
      add_text(word, text.substr(i++, 1));
    }
  }
  return word;
}

pb::Template::Word literal_word(std::string_view text) {
  pb::Template::Word word;
  add_text(word, text);
  return word;
}

std::vector<std::string> mentioned_names(std::span<const std::string> words) {
  std::vector<std::string> names;
  for (const std::string& word : words) {
    for (std::size_t i = 0; i < word.size(); ++i) {
      if (doubly_braced(word, i)) {
        ++i;
      } else if (const auto name = braced(word, i)) {
        names.emplace_back(*name);
      }
    }
  }
  return names;
}

bool looks_like_name(std::string_view text) {
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c >= 0x80; };
  const auto may_follow = [&](char c) { return is_letter(c) || c == '-' || c == '.' || c == ' '; };
  return !text.empty() && is_letter(text.front()) && text.back() != ' ' && std::ranges::all_of(text, may_follow) &&
         text.find("..") == std::string_view::npos;
}

}  // namespace taskbag::workflow
