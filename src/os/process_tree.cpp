#include "os/process_tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <memory>
#include <thread>

#include "os/clock.h"
#include "os/kernel_file.h"

namespace taskbag::os {

namespace {

using namespace std::chrono_literals;

std::vector<int> numbered_entries(const std::string& path) {
  std::vector<int> numbers;
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(::opendir(path.c_str()), ::closedir);
  if (!directory) return numbers;
  while (const dirent* entry = ::readdir(directory.get())) {
    if (const auto number = first_number(&entry->d_name[0])) numbers.push_back(static_cast<int>(*number));
  }
  return numbers;
}

void append_pids(std::string_view text, std::vector<pid_t>& pids) {
  while (const auto pid = take_number(text)) pids.push_back(static_cast<pid_t>(*pid));
}

std::string children_file(pid_t pid, pid_t thread) { return fmt::format("/proc/{}/task/{}/children", pid, thread); }

std::string status_of(pid_t pid) { return read_kernel_file(fmt::format("/proc/{}/status", pid)); }

std::uint64_t resident_bytes(pid_t pid) {
  return static_cast<std::uint64_t>(labelled_number(status_of(pid), "VmRSS:").value_or(0)) * KiB;
}

}  // namespace

std::vector<pid_t> children_of(pid_t pid) {
  static const bool kernel_lists_children = ::access(children_file(::getpid(), ::getpid()).c_str(), R_OK) == 0;
  std::vector<pid_t> children;
  if (kernel_lists_children) {
    for (const pid_t thread : numbered_entries(fmt::format("/proc/{}/task", pid))) {
      append_pids(read_kernel_file(children_file(pid, thread)), children);
    }
  } else {
    children = numbered_entries("/proc");
    std::erase_if(children, [&](pid_t other) { return labelled_number(status_of(other), "PPid:") != pid; });
  }
  return children;
}

std::vector<pid_t> process_tree(pid_t root) {
  std::vector<pid_t> tree{root};
  for (std::size_t next = 0; next < tree.size(); ++next) {
    const std::vector<pid_t> children = children_of(tree[next]);
    tree.insert(tree.end(), children.begin(), children.end());
  }
  return tree;
}

void signal_each(std::span<const pid_t> processes, int signal) {
  for (const pid_t pid : processes) ::kill(pid, signal);
}

std::string process_name(pid_t pid) {
  const std::string line = read_kernel_file(fmt::format("/proc/{}/comm", pid));
  return line.substr(0, line.find('\n'));
}

std::vector<ino_t> pipes_of(pid_t pid) {
  std::vector<ino_t> pipes;
  for (const int fd : numbered_entries(fmt::format("/proc/{}/fd", pid))) {
    std::array<char, 32> target{};
    if (::readlink(fmt::format("/proc/{}/fd/{}", pid, fd).c_str(), target.data(), target.size() - 1) < 0) continue;
    if (const auto inode = labelled_number(target.data(), "pipe:[")) pipes.push_back(static_cast<ino_t>(*inode));
  }
  return pipes;
}

std::uint64_t resident_memory(std::span<const pid_t> processes) {
  std::uint64_t bytes = 0;
  for (const pid_t pid : processes) bytes += resident_bytes(pid);
  return bytes;
}

std::uint64_t proportional_memory(std::span<const pid_t> processes) {
  std::uint64_t bytes = 0;
  for (const pid_t pid : processes) {
    const auto share = labelled_number(read_kernel_file(fmt::format("/proc/{}/smaps_rollup", pid)), "Pss:");
    bytes += share ? static_cast<std::uint64_t>(*share) * KiB : resident_bytes(pid);
  }
  return bytes;
}

void adopt_orphans() {
  if (::prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) throw_errno("Cannot become a subreaper");
}

void kill_children(const std::function<bool(pid_t)>& chosen) {
  // A process that forks while it is being killed leaves an orphan, which the next round finds.
  for (const Duration deadline = uptime() + 5s; uptime() < deadline;) {
    std::vector<pid_t> children = children_of(::getpid());
    std::erase_if(children, [&](pid_t child) { return !chosen(child); });
    if (children.empty()) return;
    for (const pid_t child : children) signal_each(process_tree(child), SIGKILL);
    std::this_thread::sleep_for(1ms);
    for (const pid_t child : children) ::waitpid(child, nullptr, WNOHANG);
  }
}

OwnChildren::OwnChildren() : file_(::open(children_file(::getpid(), ::getpid()).c_str(), O_RDONLY | O_CLOEXEC)) {}

std::vector<pid_t> OwnChildren::list() const {
  if (!file_) return children_of(::getpid());
  std::vector<pid_t> children;
  append_pids(read_kernel_file(file_.get()), children);
  return children;
}

}  // namespace taskbag::os
