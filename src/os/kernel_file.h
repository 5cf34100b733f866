#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// The small text files of /proc and /sys, any of which may be missing or vanish while it is read.
namespace taskbag::os {

// Empty if it cannot be read. The second form reads from the start, so one descriptor serves many times.
std::string read_kernel_file(const std::string& path);
std::string read_kernel_file(int fd);

// Removes blanks and the number after them from the front of `text`.
std::optional<std::int64_t> take_number(std::string_view& text);
std::optional<std::int64_t> first_number(std::string_view text);
// The number on the line that starts with `label`.
std::optional<std::int64_t> labelled_number(std::string_view text, std::string_view label);

}  // namespace taskbag::os
