#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <array>
#include <string>
#include <string_view>

#include "os/file.h"

namespace taskbag::os {

// `path` as it is reached from here by someone whose working directory is `directory`.
std::string path_from(std::string_view directory, std::string_view path);

// The file that execvp() would try in `directory`, given this PATH. Empty if the search finds none.
std::string find_program(std::string_view name, std::string_view search_path, std::string_view directory);

// Starts programs with the fewest system calls. It leaves the rest to its caller, which must have no signal handlers,
// ignore no signals, and mark every descriptor above 2 close-on-exec.
class Spawner {
 public:
  struct Request {
    const char* program = nullptr;  // Run by /bin/sh if the kernel does not know its format.
    const char* const* argv = nullptr;
    const char* const* env = nullptr;
    const char* directory = "";
    std::array<int, 3> streams{0, 1, 2};
  };

  enum class Step { fork, enter_directory, execute };

  struct Outcome {
    pid_t pid = 0;  // 0 if `step` failed with `error`.
    Step step = Step::fork;
    int error = 0;
  };

  // Lets this process open as many descriptors as it may. Its children get the limit that it had.
  Spawner();

  std::size_t descriptor_limit() const { return raised_limit_.rlim_cur; }

  // The child leads a process group, adopts its orphaned descendants, and is killed if the calling thread ends.
  Outcome spawn(const Request& request) const;

 private:
  rlimit usual_limit_{};
  rlimit raised_limit_{};
};

// The descriptor on which a program that was started by spawn_self() finds its socket.
inline constexpr int inherited_socket = 3;

// Starts this program again under `name`, in a session of its own, with every signal blocked and none ignored.
// It has `socket`, this process's stderr, and /dev/null for its other streams.
pid_t spawn_self(const char* name, const Fd& socket);

}  // namespace taskbag::os
