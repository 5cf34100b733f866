#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "taskbag/limits.h"

namespace taskbag::workflow {

// What messages call the file: "-" is standard input.
std::string input_name(const std::string& path);

// The whole of a file or of standard input ("-"), unpacked if it is gzip.
std::string read_bytes(const std::string& path, std::size_t limit = limits::input_file_bytes);
// The same without a byte-order mark. Refuses UTF-16 and NUL bytes, which no argument can carry.
std::string read_text(const std::string& path);

// Removes the first line from `text`, and returns it with its ending: LF, CRLF or CR.
std::string_view take_line(std::string_view& text);

}  // namespace taskbag::workflow
