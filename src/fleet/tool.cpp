#include "fleet/tool.h"

#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "os/clock.h"
#include "os/file.h"
#include "os/text.h"
#include "taskbag/error.h"

namespace taskbag::fleet {

namespace {

using namespace std::chrono_literals;

constexpr off_t message_bytes = 600;
constexpr off_t output_bytes = 16 * MiB;

std::string end_of(const os::Fd& file, off_t most) {
  const off_t size = std::max<off_t>(::lseek(file.get(), 0, SEEK_END), 0);
  std::string text(static_cast<std::size_t>(std::min(size, most)), '\0');
  const ssize_t got = ::pread(file.get(), text.data(), text.size(), size - std::ssize(text));
  text.resize(static_cast<std::size_t>(std::max<ssize_t>(got, 0)));
  return text;
}

std::string last_lines(const os::Fd& file) {
  return boost::replace_all_copy(boost::trim_copy(end_of(file, message_bytes)), "\n", "; ");
}

// Unlike a pipe, it never makes either side wait.
os::Fd memory_file(std::string_view contents = {}) {
  os::Fd file(::memfd_create("tool", MFD_CLOEXEC));
  if (!file) os::throw_errno("Cannot make a file in memory");
  os::write_all(file.get(), contents, "a file in memory");
  ::lseek(file.get(), 0, SEEK_SET);
  return file;
}

std::vector<std::string> environment_with(std::vector<std::string> env) {
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view entry = *variable;
    const std::string_view name = entry.substr(0, entry.find('=') + 1);
    const auto replaces = [&](const std::string& other) { return other.starts_with(name); };
    if (name != "TASKBAG_ACCESS=" && std::ranges::none_of(env, replaces)) env.emplace_back(entry);
  }
  return env;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

// In a session of its own, so that Ctrl-C for this process does not reach the workers that it starts.
pid_t spawn(Invocation invocation, const std::string& directory, const os::Fd& output, const os::Fd& errors) {
  const os::Fd input = memory_file(invocation.input);
  std::vector<std::string> env = environment_with(invocation.env);
  posix_spawn_file_actions_t actions{};
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, input.get(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, errors.get(), STDERR_FILENO);
  ::posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  if (!directory.empty()) ::posix_spawn_file_actions_addchdir_np(&actions, directory.c_str());
  posix_spawnattr_t attributes{};
  ::posix_spawnattr_init(&attributes);
  sigset_t signals{};
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::sigfillset(&signals);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
  pid_t pid = 0;
  const int error = ::posix_spawnp(&pid, invocation.argv.front().c_str(), &actions, &attributes,
                                   pointers_to(invocation.argv).data(), pointers_to(env).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  errno = error;
  if (error == 0) return pid;
  os::throw_errno("Cannot run " + invocation.name + (directory.empty() ? "" : " in " + directory));
}

}  // namespace

struct Tools::Run {
  bool has_ended();

  std::string name;
  Duration timeout{};
  Done done;
  Outcome outcome;
  Duration started = os::uptime();
  pid_t pid = 0;
  os::Fd output;
  os::Fd errors;
};

bool Tools::Run::has_ended() {
  if (pid == 0) return true;
  int status = 0;
  if (::waitpid(pid, &status, WNOHANG) == 0) {
    if (os::uptime() - started > timeout && !std::exchange(outcome.timed_out, true)) ::kill(-pid, SIGKILL);
    return false;
  }
  pid = 0;
  outcome.output = end_of(output, output_bytes);
  if (status == 0) return true;
  std::string words = last_lines(errors);
  if (words.empty()) words = last_lines(output);
  outcome.failure = outcome.timed_out   ? fmt::format("{} did not end within {}", name, os::format_duration(timeout))
                    : WIFEXITED(status) ? fmt::format("{} exited with {}", name, WEXITSTATUS(status))
                                        : fmt::format("{} was killed by signal {}", name, WTERMSIG(status));
  if (!words.empty()) outcome.failure += ": " + words;
  return true;
}

Tools::Tools(net::Loop& loop, std::string directory, Duration timeout)
    : directory_(std::move(directory)), timeout_(timeout), next_look_(loop, [this] { reap(); }) {}

Tools::~Tools() {
  for (const Run& run : runs_) {
    if (run.pid == 0) continue;
    ::kill(-run.pid, SIGKILL);
    ::waitpid(run.pid, nullptr, 0);
  }
}

void Tools::run(const Invocation& invocation, Done done) {
  answer({}, std::move(done));
  Run& run = runs_.back();
  run.name = invocation.name;
  run.timeout = timeout_;
  try {
    run.output = memory_file();
    run.errors = memory_file();
    run.pid = spawn(invocation, directory_, run.output, run.errors);
  } catch (const Error& error) {
    run.outcome = {.failure = error.what(), .never_ran = true};
  }
}

void Tools::answer(Outcome outcome, Done done) {
  runs_.push_back({.done = std::move(done), .outcome = std::move(outcome)});
  next_look_.within({});
}

// SIGCHLD belongs to the whole process, so this looks instead, less often as they get older.
void Tools::reap() {
  for (auto run = runs_.begin(); run != runs_.end(); ++run) {
    next_look_.within(std::clamp<Duration>((os::uptime() - run->started) / 8, 2ms, 200ms));
    if (!run->has_ended()) continue;
    const Run ended = std::move(*run);
    runs_.erase(run);
    next_look_.after({});
    if (ended.done) ended.done(ended.outcome);  // It may destroy this object.
    return;
  }
}

std::string last_lines(const std::string& path) {
  return last_lines(os::Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)));
}

}  // namespace taskbag::fleet
