#include "worker/launch.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include "worker/caller.h"
#include "worker/environment.h"

namespace taskbag::worker {

namespace {

// The exit statuses that a shell would give.
constexpr int not_found = 127;
constexpr int not_executable = 126;

struct Refusal : std::runtime_error {
  Refusal(pb::Cause why, std::optional<int> status, const std::string& detail)
      : std::runtime_error(detail), cause(why), exit(status) {}

  pb::Cause cause;
  std::optional<int> exit;
};

[[noreturn]] void cannot(std::string_view what, int error) {
  throw Refusal(pb::CANNOT_START, not_executable,
                fmt::format("cannot {}: {}", what, std::generic_category().message(error)));
}

[[noreturn]] void no_such(std::string_view what, std::string_view name) {
  throw Refusal(pb::CANNOT_START, not_found, fmt::format("no such {}: {}", what, name));
}

[[noreturn]] void cannot_enter(const std::string& directory, int error) {
  if (error == ENOENT) no_such("directory", directory);
  cannot("enter " + directory, error);
}

bool exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

// What the #! line names, with the carriage return of a Windows editor made visible.
std::string interpreter_of(const std::string& script) {
  std::array<char, 256> head{};
  const os::Fd file(::open(script.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  const bool readable = file && ::read(file.get(), head.data(), head.size() - 1) > 0;
  std::string line = head.data();
  if (!readable || !line.starts_with("#!")) return "its dynamic loader";
  line.erase(0, line.find_first_not_of(" \t", 2));
  line = line.substr(0, line.find_first_of(" \t\n"));
  if (line.ends_with('\r')) line.replace(line.size() - 1, 1, "\\r (the script has Windows line endings)");
  return line;
}

[[noreturn]] void explain(const os::Spawner::Outcome& outcome, const Order& order, const std::string& program) {
  const std::string& directory = order.directory();
  const std::string name = order.command().has_http() ? caller_name : order.command().argv(0);
  if (outcome.step == os::Spawner::Step::fork) cannot("make a process", outcome.error);
  if (outcome.step == os::Spawner::Step::enter_directory) cannot_enter(directory, outcome.error);
  if (outcome.error != ENOENT && outcome.error != ENOTDIR) cannot("execute " + name, outcome.error);
  const std::string path = os::path_from(directory, program);
  if (program.empty() || !exists(path)) no_such("program", name);
  no_such("interpreter for " + name, interpreter_of(path));
}

void make_parent_directory(const std::string& directory, const std::string& file) {
  const std::filesystem::path parent = std::filesystem::path(file).parent_path();
  if (parent.empty()) return;
  std::error_code error;
  std::filesystem::create_directories(os::path_from(directory, parent.native()), error);
  if (error) cannot("create the directory " + parent.native(), error.value());
}

void prepare_files(const std::string& directory, const pb::Command& command) {
  if (command.inputs().empty() && command.outputs().empty() && command.stdin_file().empty() &&
      command.stdout_file().empty() && command.stderr_file().empty()) {
    return;
  }
  // A missing mount must not be mistaken for a missing input, nor be made anew.
  if (!directory.empty() && !exists(directory)) cannot_enter(directory, errno);
  std::optional<std::string> missing = first_missing(directory, command.inputs());
  const std::string& input = command.stdin_file();
  if (!missing && !input.empty() && !exists(os::path_from(directory, input))) missing = input;
  if (missing) throw Refusal(pb::MISSING_INPUT, std::nullopt, "missing input: " + *missing);
  for (const std::string& output : command.outputs()) make_parent_directory(directory, output);
  make_parent_directory(directory, command.stdout_file());
  make_parent_directory(directory, command.stderr_file());
}

os::Fd open_stream(const std::string& directory, const std::string& file, int flags) {
  // Opening a FIFO must not make the guardian wait for its other end.
  os::Fd fd(::open(os::path_from(directory, file).c_str(), flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666));
  if (const int error = errno; !fd) cannot("open " + file, error);
  ::fcntl(fd.get(), F_SETFL, 0);
  return fd;
}

// The descriptor that the task writes to: its file, or else a new pipe to `reader`.
os::Fd open_sink(const std::string& directory, const std::string& file, os::Fd& reader) {
  if (!file.empty()) return open_stream(directory, file, O_WRONLY | O_CREAT | O_TRUNC);
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) cannot("make a pipe", errno);
  reader = os::Fd(ends[0]);
  ::fcntl(reader.get(), F_SETFL, O_NONBLOCK);
  return os::Fd(ends[1]);
}

std::vector<std::string> own_variables(const Order& order, const std::optional<std::string>& gpus) {
  std::vector<std::string> entries;
  entries.push_back("TASKBAG_JOB=" + order.context().name());
  entries.push_back("TASKBAG_TASK=" + order.assignment.task_id());
  entries.push_back("TASKBAG_ATTEMPT=" + std::to_string(order.assignment.attempt().attempt()));
  const pb::Attempt& lease = order.assignment.attempt();
  entries.push_back(
      fmt::format("TASKBAG_LEASE={}:{}:{}:{}", lease.job(), lease.task(), lease.attempt(), order.job->bag_directory));
  if (order.directory().starts_with('/')) entries.push_back("PWD=" + order.directory());
  if (gpus) entries.push_back("CUDA_VISIBLE_DEVICES=" + *gpus);
  return entries;
}

std::vector<const char*> arguments_of(const pb::Command& command) {
  if (command.has_http()) return {caller_name, nullptr};
  if (command.argv().empty()) no_such("program", "the command is empty");
  std::vector<const char*> argv;
  for (const std::string& word : command.argv()) {
    if (word.find('\0') != std::string::npos) cannot("pass an argument that has a NUL byte", EINVAL);
    argv.push_back(word.c_str());
  }
  argv.push_back(nullptr);
  return argv;
}

Launched start(const os::Spawner& spawner, const Order& order, const std::optional<std::string>& gpus) {
  const std::string& directory = order.directory();
  const pb::Command& command = order.command();
  const std::vector<const char*> argv = arguments_of(command);
  prepare_files(directory, command);

  Launched launched;
  const bool one_file = !command.stderr_file().empty() && command.stderr_file() == command.stdout_file();
  const os::Fd input = command.stdin_file().empty() ? os::Fd() : open_stream(directory, command.stdin_file(), O_RDONLY);
  const os::Fd output = open_sink(directory, command.stdout_file(), launched.output);
  const os::Fd errors = one_file ? os::Fd() : open_sink(directory, command.stderr_file(), launched.errors);

  if (command.has_http()) {
    launched.call = write_call(command.http());
    if (!launched.call) cannot("hand over the call", errno);
  }
  const os::Fd& source = launched.call ? launched.call : input;

  Environment environment(order.context().env(), command);
  const std::vector<std::string> variables = own_variables(order, gpus);
  for (const std::string& entry : variables) environment.set(entry);

  const std::string program =
      launched.call ? "/proc/self/exe" : os::find_program(command.argv(0), environment.search_path(), directory);
  const os::Spawner::Outcome outcome = spawner.spawn({
      .program = program.c_str(),
      .argv = argv.data(),
      .env = environment.for_exec(),
      .directory = launched.call && !exists(directory) ? "/" : directory.c_str(),  // A call needs none.
      .streams = {source ? source.get() : STDIN_FILENO, output.get(), one_file ? output.get() : errors.get()},
  });
  if (outcome.pid == 0) explain(outcome, order, program);
  launched.pid = outcome.pid;
  return launched;
}

}  // namespace

Launched launch(const os::Spawner& spawner, const Order& order, const std::optional<std::string>& gpus,
                pb::Result& result) {
  try {
    return start(spawner, order, gpus);
  } catch (const Refusal& refusal) {
    result.set_state(pb::FAILED);
    result.set_cause(refusal.cause);
    result.set_detail(refusal.what());
    if (refusal.exit) result.set_exit(*refusal.exit);
    return {};
  }
}

std::optional<std::string> first_missing(const std::string& directory, const Words& files) {
  for (const std::string& file : files) {
    if (!exists(os::path_from(directory, file))) return file;
  }
  return std::nullopt;
}

}  // namespace taskbag::worker
