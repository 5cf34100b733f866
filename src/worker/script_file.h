#pragma once

#include <string>
#include <string_view>

namespace taskbag::worker {

// These take a program's name or path.
bool is_shell(std::string_view program);
// Whether its first operand is a file of code, as with `python3` or the shell's `source`.
bool is_interpreter(std::string_view program);

// The start of a shell script. It is empty for any other file, and for what the system has installed.
std::string read_shell_script(const std::string& path);

}  // namespace taskbag::worker
