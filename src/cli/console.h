#pragma once

#include <mutex>
#include <stdexcept>
#include <string>
#include <string_view>

namespace taskbag::cli {

struct OutputFailed : std::runtime_error {
  explicit OutputFailed(int error);
  bool reader_is_gone;
};

// Results go to stdout, and everything else to stderr. On a terminal, a status line stays below both.
class Console {
 public:
  Console();

  // These three throw OutputFailed. Stdout is buffered, and flushed before err() so that the two stay in order.
  void out(std::string_view bytes);
  void err(std::string_view bytes);
  void flush();

  // A line of taskbag's own on stderr. Safe from any thread.
  void notice(std::string_view text);
  void say(std::string_view lines);

  bool has_status_line() const { return has_status_line_; }
  // Empty text removes the line.
  void show_status(std::string_view text);

 private:
  void erase_status();

  const bool has_status_line_;
  const bool shares_screen_;  // Stdout is a terminal too.
  std::string buffer_;
  std::mutex mutex_;
  bool status_is_shown_ = false;
  bool is_mid_line_ = false;
};

}  // namespace taskbag::cli
