#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>

#include "os/file.h"
#include "scratch.h"

namespace taskbag {

inline bool enter_private_mount_namespace() {
  const std::string user = std::to_string(::getuid());
  const std::string group = std::to_string(::getgid());
  if (::unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return false;
  return std::ofstream("/proc/self/setgroups") << "deny" << std::flush &&
         std::ofstream("/proc/self/uid_map") << "0 " + user + " 1" << std::flush &&
         std::ofstream("/proc/self/gid_map") << "0 " + group + " 1" << std::flush;
}

// Runs the test in a child process, on a file system of that size which only the child sees.
inline void on_small_disk(std::size_t bytes, const std::function<void(const std::filesystem::path&)>& test) {
  constexpr int not_permitted = 77;
  const Scratch scratch;
  std::fflush(nullptr);
  const pid_t child = ::fork();
  if (child == 0) {
    const std::string options = "size=" + std::to_string(bytes);
    if (!enter_private_mount_namespace() ||
        ::mount("tmpfs", scratch.path().c_str(), "tmpfs", 0, options.c_str()) != 0) {
      ::_exit(not_permitted);
    }
    EXPECT_NO_THROW(test(scratch.path()));
    std::fflush(nullptr);
    ::_exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = 0;
  ASSERT_EQ(::waitpid(child, &status, 0), child);
  if (WIFEXITED(status) && WEXITSTATUS(status) == not_permitted) GTEST_SKIP() << "Mounting a tmpfs is not permitted.";
  EXPECT_EQ(status, 0);
}

// Takes all the room that is left, until the returned file is removed.
inline std::filesystem::path fill_disk(const std::filesystem::path& directory) {
  std::filesystem::path filler = directory / "filler";
  const os::Fd file = os::open_file(filler, O_WRONLY | O_CREAT | O_APPEND);
  const std::string block(4096, 'f');
  while (::write(file.get(), block.data(), block.size()) > 0) {
  }
  return filler;
}

// `ulimit -f`, for as long as this lives.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    ::getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &limit);
  }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit() {
    ::setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  rlimit before_{};
  void (*handler_)(int);
};

}  // namespace taskbag
