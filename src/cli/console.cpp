#include "cli/console.h"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "taskbag/units.h"

namespace taskbag::cli {

namespace {

// Returns errno, or 0. The stream may have been made non-blocking by another program that shares it.
int write_fully(int stream, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(stream, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {
      pollfd writable{.fd = stream, .events = POLLOUT};
      ::poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

bool is_capable_terminal(int stream) {
  const char* kind = std::getenv("TERM");
  return ::isatty(stream) == 1 && (kind == nullptr || std::string_view(kind) != "dumb");
}

}  // namespace

OutputFailed::OutputFailed(int error)
    : std::runtime_error("Cannot write to standard output: " + std::generic_category().message(error)),
      reader_is_gone(error == EPIPE) {}

Console::Console()
    : has_status_line_(is_capable_terminal(STDERR_FILENO)), shares_screen_(::isatty(STDOUT_FILENO) == 1) {}

void Console::out(std::string_view bytes) {
  buffer_ += bytes;
  if (buffer_.size() >= 64 * KiB) flush();
}

void Console::flush() {
  if (buffer_.empty()) return;
  {
    const std::scoped_lock lock(mutex_);
    erase_status();
    if (shares_screen_) is_mid_line_ = !buffer_.ends_with('\n');
  }
  const int error = write_fully(STDOUT_FILENO, buffer_);
  buffer_.clear();
  if (error != 0) throw OutputFailed(error);
}

void Console::err(std::string_view bytes) {
  flush();
  if (bytes.empty()) return;
  const std::scoped_lock lock(mutex_);
  erase_status();
  write_fully(STDERR_FILENO, bytes);
  is_mid_line_ = !bytes.ends_with('\n');
}

void Console::notice(std::string_view text) { say(fmt::format("taskbag: {}\n", text)); }

void Console::say(std::string_view lines) {
  const std::scoped_lock lock(mutex_);
  erase_status();
  if (std::exchange(is_mid_line_, false)) write_fully(STDERR_FILENO, "\n");
  write_fully(STDERR_FILENO, lines);
}

void Console::show_status(std::string_view text) {
  const std::scoped_lock lock(mutex_);
  if (text.empty()) erase_status();
  if (text.empty() || is_mid_line_) return;
  // Wrapping is off meanwhile, because only the last row of a wrapped line could be erased.
  write_fully(STDERR_FILENO, fmt::format("\r\033[?7l{}\033[K\033[?7h", text));
  status_is_shown_ = true;
}

void Console::erase_status() {
  if (std::exchange(status_is_shown_, false)) write_fully(STDERR_FILENO, "\r\033[K");
}

}  // namespace taskbag::cli
