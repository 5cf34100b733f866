#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "worker/environment.h"

namespace taskbag::worker {

struct ShellWord {
  enum class Role {
    program,
    argument,
    target,       // Of `>`, or of a `>>` that depends on the script's arguments.
    log,          // Of any other `>>`.
    search_path,  // What is assigned to PATH.
    variable,     // NAME=VALUE, for one that the script takes from its environment.
  };

  Role role = Role::argument;
  std::string text;
  bool is_pattern = false;  // It has a *, ? or [ outside quotes.
};

// The words of a script as far as they can be known without running it: quotes are removed, and parameters and
// variables are filled in. `arguments` start with $0. Any text is accepted, since a wrong guess names no file.
std::vector<ShellWord> shell_words(std::string_view script, std::span<const std::string_view> arguments,
                                   const Environment& environment);

}  // namespace taskbag::worker
