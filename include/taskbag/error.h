#pragma once

#include <stdexcept>
#include <string>

namespace taskbag {

// The numbers travel between client and server, and never change.
enum class ErrorCode {
  bad_input = 1,     // Malformed, or past a limit of size. Sending it again will not help.
  unknown_name = 2,  // No such job, task or worker.
  unreachable = 3,   // No server answered. A write that was under way may or may not have happened.
  denied = 4,        // The caller lacks the right, or speaks another version of the protocol.
  full = 5,          // The bag is out of memory or disk. Nothing was stored; try again later.
  expired = 6,       // A lease or a receipt has outlived its lifetime.
  conflict = 7,      // Someone else got there first.
  system = 8,        // A file is damaged, or the operating system refused.
  dead = 9,          // A task has used up its retries, or has expired, and is on its queue's dead list.
};

// Everything that taskbag throws. what() names the thing, the cause and, where there is one, the next step.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace taskbag
