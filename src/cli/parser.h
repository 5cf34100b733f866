#pragma once

#include <string>
#include <vector>

#include "cli/command.h"

namespace taskbag::cli {

// Runs the command that `words` name, or answers --help or --version. Throws `bad_input` for bad usage.
Exit parse_and_run(const std::vector<std::string>& words, Console& console);

// The command's name among the words after the program's. Only the common options may stand before it.
std::vector<std::string>::iterator find_command_word(std::vector<std::string>& words);

}  // namespace taskbag::cli
