#include "worker/script_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "os/file.h"
#include "worker/file_hashes.h"

namespace taskbag::worker {

namespace {

constexpr std::size_t head_bytes = 256;  // As much as the kernel reads to find the interpreter.
constexpr std::size_t most_bytes = 64 * KiB;

bool is_among(std::string_view program, const auto& names) {
  return std::ranges::find(names, program.substr(program.rfind('/') + 1)) != names.end();
}

std::string read_start(const os::Fd& file, std::size_t bytes) {
  std::string text(bytes, '\0');
  text.resize(static_cast<std::size_t>(std::max<ssize_t>(::pread(file.get(), text.data(), bytes, 0), 0)));
  return text;
}

// Text without a #! line is run by the shell too, but may as well be the code of an interpreter that a script starts.
bool is_for_shell(std::string_view path, std::string_view head) {
  if (!head.starts_with("#!")) {
    const std::string_view name = path.substr(path.rfind('/') + 1);
    return head.find('\0') == std::string_view::npos && (name.ends_with(".sh") || name.find('.') == name.npos);
  }
  for (std::string_view line = head.substr(0, head.find('\n')); !line.empty();) {
    const std::string_view word = line.substr(0, line.find_first_of(" \t"));
    if (is_shell(word)) return true;
    line.remove_prefix(std::min(word.size() + 1, line.size()));
  }
  return false;
}

}  // namespace

bool is_shell(std::string_view program) {
  static constexpr auto names = std::to_array<std::string_view>({"sh", "bash", "dash", "ksh", "zsh"});
  return is_among(program, names);
}

bool is_interpreter(std::string_view program) {
  static constexpr auto names = std::to_array<std::string_view>(
      {".", "source", "awk", "gawk", "julia", "lua", "node", "perl", "php", "python", "Rscript", "ruby"});
  const std::string_view unnumbered = program.substr(0, program.find_last_not_of("0123456789.") + 1);
  return is_shell(program) || is_among(program, names) || is_among(unnumbered, names);
}

std::string read_shell_script(const std::string& path) {
  if (path.starts_with("/bin/") || (path.starts_with("/usr/") && !path.starts_with("/usr/local/"))) return {};
  const Stamp stamp = Stamp::of(path);
  if (stamp.kind != Stamp::Kind::regular) return {};
  const os::Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::string head = read_start(file, head_bytes);
  if (!is_for_shell(path, head)) return {};
  return stamp.size <= head_bytes ? head : read_start(file, std::min<std::size_t>(stamp.size, most_bytes));
}

}  // namespace taskbag::worker
