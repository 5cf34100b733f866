#include "os/spawn.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <vector>

namespace taskbag::os {

namespace {

char* const* for_exec(const char* const* words) { return const_cast<char* const*>(words); }

// Runs between vfork() and exec, in the parent's memory, so it makes nothing but system calls.
// It returns only if it fails, with the reason in `outcome`.
[[gnu::noinline]] void become(const Spawner::Request& request, const rlimit& limit, pid_t parent,
                              Spawner::Outcome& outcome) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent) return;
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  ::setpgid(0, 0);
  int target = 0;
  for (const int stream : request.streams) {
    if (stream != target) ::dup2(stream, target);
    ++target;
  }
  ::setrlimit(RLIMIT_NOFILE, &limit);
  outcome.step = Spawner::Step::enter_directory;
  if (*request.directory == '\0' || ::chdir(request.directory) == 0) {
    outcome.step = Spawner::Step::execute;
    const sigset_t none{};
    ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
    ::execve(request.program, for_exec(request.argv), for_exec(request.env));
  }
  outcome.error = errno;
}

[[gnu::noinline]] void fork_and_become(const Spawner::Request& request, const rlimit& limit,
                                       Spawner::Outcome& outcome) {
  const pid_t parent = ::getpid();
  // posix_spawn() can set neither of the prctl() flags, and resets each signal with a call of its own.
  const pid_t pid = ::vfork();
  if (pid == 0) {
    become(request, limit, parent, outcome);
    ::_exit(127);
  }
  if (pid < 0) {
    outcome.error = errno;
  } else if (outcome.error != 0) {
    ::waitpid(pid, nullptr, 0);
  } else {
    outcome.pid = pid;
  }
}

}  // namespace

std::string path_from(std::string_view directory, std::string_view path) {
  if (directory.empty() || path.starts_with('/')) return std::string(path);
  std::string joined;
  joined.reserve(directory.size() + 1 + path.size());
  return std::move(joined.append(directory).append("/").append(path));
}

std::string find_program(std::string_view name, std::string_view search_path, std::string_view directory) {
  if (name.empty() || name.find('/') != std::string_view::npos) return std::string(name);
  std::string forbidden;  // Trying it gives a better error than finding nothing.
  for (std::size_t start = 0; start <= search_path.size();) {
    const std::size_t end = std::min(search_path.find(':', start), search_path.size());
    std::string candidate = path_from(end == start ? "." : search_path.substr(start, end - start), name);
    start = end + 1;
    const std::string path = path_from(directory, candidate);
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    if (::access(path.c_str(), X_OK) == 0) return candidate;
    if (forbidden.empty()) forbidden = std::move(candidate);
  }
  return forbidden;
}

Spawner::Spawner() {
  ::getrlimit(RLIMIT_NOFILE, &usual_limit_);
  raised_limit_ = {.rlim_cur = usual_limit_.rlim_max, .rlim_max = usual_limit_.rlim_max};
  if (::setrlimit(RLIMIT_NOFILE, &raised_limit_) != 0) raised_limit_ = usual_limit_;
}

Spawner::Outcome Spawner::spawn(const Request& request) const {
  Outcome outcome;
  fork_and_become(request, usual_limit_, outcome);
  if (outcome.error != ENOEXEC) return outcome;

  std::vector<const char*> argv{"/bin/sh", "--", request.program};
  for (const char* const* word = request.argv + 1; *word != nullptr; ++word) argv.push_back(*word);
  argv.push_back(nullptr);
  Request script = request;
  script.program = argv.front();
  script.argv = argv.data();
  outcome = {};
  fork_and_become(script, usual_limit_, outcome);
  return outcome;
}

pid_t spawn_self(const char* name, const Fd& socket) {
  posix_spawn_file_actions_t actions{};
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, socket.get(), inherited_socket);
  ::posix_spawn_file_actions_addclosefrom_np(&actions, inherited_socket + 1);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  if (::fcntl(STDERR_FILENO, F_GETFD) != 0) ::posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);

  // sigfillset() leaves out the C library's own two signals, which posix_spawn() would then leave ignored.
  sigset_t all{};
  std::memset(&all, 0xff, sizeof all);
  posix_spawnattr_t attributes{};
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigdefault(&attributes, &all);
  ::sigfillset(&all);
  ::posix_spawnattr_setsigmask(&attributes, &all);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);

  pid_t pid = 0;
  const std::array<const char*, 2> argv{name, nullptr};
  const int error = ::posix_spawn(&pid, "/proc/self/exe", &actions, &attributes, for_exec(argv.data()), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  errno = error;
  if (error != 0) throw_errno(std::string("Cannot start /proc/self/exe as ") + name);
  return pid;
}

}  // namespace taskbag::os
