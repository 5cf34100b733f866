#include "os/kernel_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "os/file.h"
#include "taskbag/units.h"

namespace taskbag::os {

std::string read_kernel_file(const std::string& path) {
  const Fd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return fd ? read_kernel_file(fd.get()) : std::string();
}

std::string read_kernel_file(int fd) {
  std::string text;
  std::array<char, 4 * KiB> buffer{};
  for (;;) {
    const ssize_t got = ::pread(fd, buffer.data(), buffer.size(), static_cast<off_t>(text.size()));
    if (got <= 0) return text;
    text.append(buffer.data(), static_cast<std::size_t>(got));
  }
}

std::optional<std::int64_t> take_number(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc()) return std::nullopt;
  text = {end, text.end()};
  return number;
}

std::optional<std::int64_t> first_number(std::string_view text) { return take_number(text); }

std::optional<std::int64_t> labelled_number(std::string_view text, std::string_view label) {
  for (std::size_t at = text.find(label); at != std::string_view::npos; at = text.find(label, at + 1)) {
    if (at == 0 || text[at - 1] == '\n') return first_number(text.substr(at + label.size()));
  }
  return std::nullopt;
}

}  // namespace taskbag::os
