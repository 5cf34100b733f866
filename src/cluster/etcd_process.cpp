#include "cluster/etcd_process.h"

#include <boost/json/parse.hpp>
#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <sstream>

#include "os/kernel_file.h"
#include "os/spawn.h"
#include "taskbag/error.h"

namespace taskbag::cluster {

namespace fs = std::filesystem;

namespace {

using namespace std::chrono_literals;

constexpr std::uintmax_t largest_log = 4 * MiB;
constexpr std::size_t lines_of_last_words = 3;

fs::path log_in(const fs::path& directory) { return directory / "etcd.log"; }

std::uintmax_t size_of(const fs::path& file) {
  std::error_code absent;
  const std::uintmax_t size = fs::file_size(file, absent);
  return absent ? 0 : size;
}

// A member is known by this argument rather than by a file with its number, which a crash could leave unwritten.
std::string data_option(const fs::path& directory) {
  return "--data-dir=" + EtcdProcess::data_in(fs::canonical(directory)).string();
}

bool is_ours_with(const fs::path& process, const std::string& option) {
  struct stat status{};
  return ::stat(process.c_str(), &status) == 0 && status.st_uid == ::geteuid() &&
         os::read_kernel_file(process / "cmdline").find('\0' + option + '\0') != std::string::npos;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

pid_t spawn_detached(std::vector<std::string> words, const os::Fd& log) {
  posix_spawn_file_actions_t actions{};
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_adddup2(&actions, log.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, log.get(), STDERR_FILENO);
  ::posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  posix_spawnattr_t attributes{};
  ::posix_spawnattr_init(&attributes);
  const sigset_t none{};
  ::posix_spawnattr_setsigmask(&attributes, &none);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
  // Nothing is inherited: ETCD_* would clash with the options, and HTTPS_PROXY would divert the members' traffic.
  std::vector<std::string> environment{"GOGC=50"};
#ifdef __aarch64__
  environment.emplace_back("ETCD_UNSUPPORTED_ARCH=arm64");
#endif
  pid_t pid = 0;
  const int error = ::posix_spawn(&pid, words.front().c_str(), &actions, &attributes, pointers_to(words).data(),
                                  pointers_to(environment).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  errno = error;
  if (error != 0) os::throw_errno("Cannot start " + words.front());
  return pid;
}

// Most of etcd's lines are JSON, of which two fields matter.
std::string gist_of(const std::string& line) {
  boost::json::error_code not_json;
  const boost::json::value entry = boost::json::parse(line, not_json);
  if (!entry.is_object()) return line;
  std::vector<std::string> parts;
  for (const char* key : {"msg", "error"}) {
    const boost::json::value* part = entry.get_object().if_contains(key);
    if (part != nullptr && part->is_string()) parts.emplace_back(part->get_string());
  }
  return fmt::format("{}", fmt::join(parts, ": "));
}

}  // namespace

fs::path find_etcd() {
  const auto is_program = [](const fs::path& file) { return ::access(file.c_str(), X_OK) == 0; };
  if (const char* named = ::secure_getenv("TASKBAG_ETCD"); named != nullptr && *named != '\0') {
    if (is_program(named)) return named;
    throw Error(ErrorCode::bad_input, fmt::format("TASKBAG_ETCD names {}, which is not a program.", named));
  }
  const char* search_path = ::secure_getenv("PATH");
  if (fs::path found = os::find_program("etcd", search_path ? search_path : "/usr/bin", ""); is_program(found)) {
    return found;
  }
  // The examples are built one directory below taskbag.
  const fs::path folder = fs::read_symlink("/proc/self/exe").parent_path();
  for (const fs::path& build : {folder, folder.parent_path()}) {
    if (is_program(build / "etcd/usr/bin/etcd")) return build / "etcd/usr/bin/etcd";
  }
  throw Error(ErrorCode::bad_input,
              "A node needs etcd 3.4 or later, and there is none on PATH. Install Debian's etcd-server, or name the "
              "program in TASKBAG_ETCD. In a checkout, ./dev build unpacks one.");
}

EtcdProcess::EtcdProcess(int pid, const fs::path& directory, std::uintmax_t log_start)
    : pid_(pid),
      handle_(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))),
      log_(log_in(directory)),
      log_start_(log_start) {}

std::optional<EtcdProcess> EtcdProcess::adopt(const fs::path& directory) {
  const std::string option = data_option(directory);
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc")) {
    const auto pid = os::first_number(entry.path().filename().string());
    if (!pid || !is_ours_with(entry, option)) continue;
    EtcdProcess process(static_cast<int>(*pid), directory, size_of(log_in(directory)));
    // The number may have gone to another process before the handle was opened.
    if (process.handle_ && is_ours_with(entry, option)) return process;
  }
  return std::nullopt;
}

EtcdProcess EtcdProcess::start(const fs::path& program, const fs::path& directory, std::vector<std::string> options) {
  options.insert(options.begin(), {program.string(), data_option(directory)});
  const std::uintmax_t log_start = size_of(log_in(directory));
  const pid_t pid = spawn_detached(std::move(options), os::open_file(log_in(directory), O_WRONLY | O_CREAT | O_APPEND));
  EtcdProcess process(pid, directory, log_start);
  if (process.handle_) return process;
  const int error = errno;
  ::kill(pid, SIGKILL);
  ::waitpid(pid, nullptr, 0);
  errno = error;
  os::throw_errno("Cannot watch etcd, which takes Linux 5.4 or later");
}

bool EtcdProcess::ends_within(Duration patience) const {
  pollfd end{.fd = handle_.get(), .events = POLLIN};
  if (::poll(&end, 1, static_cast<int>(patience / 1ms)) <= 0) return false;
  siginfo_t ignored{};
  ::waitid(P_PIDFD, static_cast<id_t>(handle_.get()), &ignored, WEXITED | WNOHANG);  // Fails if it was adopted.
  return true;
}

// It first tries to hand its leadership over, which takes long if the others are stopping too.
void EtcdProcess::stop() const {
  for (const int signal : {SIGTERM, SIGKILL}) {
    ::syscall(SYS_pidfd_send_signal, handle_.get(), signal, nullptr, 0);
    if (ends_within(2s)) return;
  }
}

void EtcdProcess::trim_log() {
  if (size_of(log_) < largest_log) return;
  std::error_code ignored;  // On a full disk the old lines are lost.
  fs::copy_file(log_, log_.string() + ".1", fs::copy_options::overwrite_existing, ignored);
  fs::resize_file(log_, 0, ignored);
  log_start_ = 0;
}

std::string EtcdProcess::log() const { return os::read_kernel_file(log_).erase(0, log_start_); }

std::string EtcdProcess::last_words() const {
  std::istringstream lines(log());
  std::vector<std::string> last;
  for (std::string line; std::getline(lines, line) && !line.starts_with("goroutine ");) {  // A panic's stack follows.
    if (line.empty()) continue;
    last.push_back(std::move(line));
    if (last.size() > lines_of_last_words) last.erase(last.begin());
  }
  std::string words;
  for (const std::string& line : last) words += "\n  " + gist_of(line);
  return words.empty() ? "" : fmt::format(" Its last words in {}:{}", log_.string(), words);
}

}  // namespace taskbag::cluster
