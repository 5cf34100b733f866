#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proto/model.pb.h"

namespace taskbag::workflow {

// What one placeholder stands for: a cell, or a list such as a task's inputs.
using Values = std::span<const std::string_view>;

// A script for /bin/sh with holes. Values never become part of its text: they are arguments of the shell, and the
// script refers to them by variables, quoted as each hole's surroundings require.
class ShellScript {
 public:
  // What surrounds a hole. From `backquotes` on, a reference would not give the value as it is.
  enum class Context : std::uint8_t {
    bare,
    double_quotes,
    single_quotes,
    arithmetic,
    backquotes,
    backslash,
    expansion,
    quoted_document,
    case_in_substitution,
  };
  struct Hole {
    std::size_t offset = 0;
    std::uint32_t column = 0;
    Context context = Context::bare;
  };

  // Joins the words with spaces.
  explicit ShellScript(const pb::Template& command);

  // Refuses a hole where the value would not stay text. Arithmetic is safe for columns that hold only numbers.
  void check(std::span<const std::string> columns, const std::function<bool(std::uint32_t)>& holds_numbers) const;

  // Appends the argv. `flags` ends in "c".
  void expand(std::string_view flags, std::span<const Values> row, pb::Command& command) const;

 private:
  std::string text_;  // With one byte in the place of each hole.
  std::vector<Hole> holes_;
};

// Whether the shell's arithmetic reads `text` as the decimal number that it seems to be.
bool is_plain_integer(std::string_view text);

}  // namespace taskbag::workflow
