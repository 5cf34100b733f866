#pragma once

#include <string>
#include <string_view>

namespace taskbag::cli {

// Replaces the file that an option such as --out names. Throws `bad_input` if it cannot.
void write_output(const std::string& file, std::string_view content);

}  // namespace taskbag::cli
