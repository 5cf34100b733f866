#include "worker/task.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "os/clock.h"
#include "os/process_tree.h"
#include "os/text.h"
#include "taskbag/limits.h"
#include "worker/caller.h"
#include "worker/launch.h"
#include "workflow/http_call.h"

namespace taskbag::worker {

namespace {

using namespace std::chrono_literals;

constexpr Duration grace_after_sigterm = 1s;
constexpr Duration grace_after_exit = 2s;  // For leftovers that hold its pipes, as in `> >(gzip > out.gz)`.
constexpr Duration time_to_die = 50ms;
constexpr Duration memory_check_interval = 200ms;
constexpr int signal_exit_base = 128;

std::string signal_name(int signal) {
  const char* abbreviation = ::sigabbrev_np(signal);
  return abbreviation == nullptr ? fmt::format("signal {}", signal) : fmt::format("SIG{}", abbreviation);
}

std::string tail_of_file(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  const os::Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::string tail(limits::tail_bytes, '\0');
  const ssize_t got =
      ::pread(file.get(), tail.data(), tail.size(), std::max<off_t>(status.st_size - std::ssize(tail), 0));
  tail.resize(static_cast<std::size_t>(std::max<ssize_t>(got, 0)));
  return tail;
}

}  // namespace

Task::Task(Surroundings& surroundings, Order order)
    : surroundings_(surroundings),
      order_(std::move(order)),
      capture_(surroundings.loop, surroundings.events, order_,
               [this] {
                 if (pid_ == 0) finish();
               }),
      deadline_(surroundings.loop, [this] { on_deadline(); }),
      memory_check_(surroundings.loop, [this] { check_memory(); }) {}

void Task::start(const std::optional<std::string>& gpus) {
  result_.set_state(pb::RUNNING);
  result_.set_started(to_micros(os::now()));
  surroundings_.events.started(order_, result_.started());
  const Duration timeout = time_allowed();
  if (order_.command().has_sleep()) {
    const Duration sleep(order_.command().sleep());
    deadline_.after(timeout > 0s ? std::min(sleep, timeout) : sleep);
    return;
  }
  oom_kills_before_ = surroundings_.oom_kills.recent_count();
  Launched launched = launch(surroundings_.spawner, order_, gpus, result_);
  pid_ = launched.pid;
  call_ = std::move(launched.call);
  if (pid_ == 0) {
    finish();
    return;
  }
  capture_.open(std::move(launched.output), std::move(launched.errors));
  if (timeout > 0s) deadline_.after(timeout);
  if (order_.needs()[bag::Resources::memory] > 0) memory_check_.after(memory_check_interval);
}

void Task::refuse(pb::Result result) {
  result_ = std::move(result);
  finish();
}

void Task::exited(int status, const rusage& usage) {
  pid_ = 0;
  memory_check_.cancel();
  const auto peak = static_cast<std::uint64_t>(usage.ru_maxrss) * KiB;
  result_.set_peak_memory(std::max(result_.peak_memory(), peak));
  result_.set_exit(WIFSIGNALED(status) ? signal_exit_base + WTERMSIG(status) : WEXITSTATUS(status));
  if (!has_verdict()) call_&& result_.exit() == 0 ? judge_call() : judge_exit(status);
  if (call_) result_.clear_exit();
  capture_.empty_pipes();
  if (!capture_.is_open()) {
    finish();
  } else if (phase_ == Phase::running) {
    phase_ = Phase::ending;
    deadline_.after(grace_after_exit);
  }
}

void Task::stop() {
  if (phase_ == Phase::running) {
    judge(pb::LOST, pb::NO_CAUSE, "its worker was stopped");
    terminate();
  } else if (phase_ == Phase::ending) {
    deadline_.within(grace_after_sigterm);
  }
}

pb::Result Task::take_result() {
  const std::string& directory = order_.directory();
  const pb::Command& command = order_.command();
  if (result_.state() == pb::OK && !command.has_sleep()) {
    if (const auto missing = first_missing(directory, command.outputs())) {
      judge(pb::FAILED, pb::MISSING_OUTPUT, "missing output: " + *missing);
    }
  }
  // The stderr file of a task that never ran is an earlier attempt's.
  const bool ran = !command.has_sleep() && result_.cause() != pb::CANNOT_START &&
                   result_.cause() != pb::MISSING_INPUT && result_.cause() != pb::CHANGED_INPUT;
  if (result_.state() != pb::OK && ran) {
    const std::string& file = command.stderr_file();
    result_.set_tail(file.empty() ? capture_.stderr_tail() : tail_of_file(os::path_from(directory, file)));
  }
  return std::move(result_);
}

Duration Task::time_allowed() const {
  const Duration timeout(order_.policy().timeout());
  return timeout <= 0s && order_.command().has_http() ? workflow::call_limits::timeout : timeout;
}

void Task::on_deadline() {
  const Duration timeout = time_allowed();
  if (phase_ == Phase::ending && pid_ != 0) {
    kill();
  } else if (phase_ == Phase::ending) {
    finish();
  } else if (order_.command().has_sleep() && (timeout <= 0s || order_.command().sleep() <= timeout.count())) {
    result_.set_state(pb::OK);
    result_.set_exit(0);
    finish();
  } else {
    judge(pb::TIMED_OUT, pb::NO_CAUSE, "timed out after " + os::format_duration(timeout));
    terminate();
  }
}

void Task::check_memory() {
  const auto allowed = static_cast<std::uint64_t>(order_.needs()[bag::Resources::memory]);
  const std::vector<pid_t> tree = os::process_tree(pid_);
  // The cheap sum counts what forked processes share once for each, so it can acquit but not convict.
  const std::uint64_t used = os::resident_memory(tree) > allowed ? os::proportional_memory(tree) : 0;
  if (used <= allowed) {
    memory_check_.after(memory_check_interval);
    return;
  }
  result_.set_peak_memory(used);
  judge(pb::FAILED, pb::OUT_OF_MEMORY,
        "out of memory: it used more than the " + os::format_size(allowed) + " it asked for");
  phase_ = Phase::ending;
  kill();
}

void Task::terminate() {
  if (pid_ == 0) {
    finish();
    return;
  }
  phase_ = Phase::ending;
  memory_check_.cancel();
  deadline_.after(grace_after_sigterm);
  const std::vector<pid_t> tree = os::process_tree(pid_);
  os::signal_each(tree, SIGTERM);
  os::signal_each(tree, SIGCONT);  // A stopped process cannot act on the first.
}

void Task::kill() {
  const std::vector<pid_t> tree = os::process_tree(pid_);
  ::kill(-pid_, SIGKILL);  // Unlike a list, the group misses nothing that is being forked.
  os::signal_each(tree, SIGKILL);
  deadline_.after(time_to_die);
}

void Task::finish() {
  phase_ = Phase::over;
  deadline_.cancel();
  capture_.close();
  result_.set_ended(to_micros(os::now()));
  if (result_.started() == 0) result_.set_started(result_.ended());
  surroundings_.on_over(order_.ticket);
}

void Task::judge(pb::State state, pb::Cause cause, std::string detail) {
  result_.set_state(state);
  result_.set_cause(cause);
  result_.set_detail(std::move(detail));
}

void Task::judge_call() {
  const std::optional<pb::Result> result = read_result(call_);
  result ? result_.MergeFrom(*result) : judge(pb::FAILED, pb::NO_REPLY, "no reply: it cannot be read");
}

void Task::judge_exit(int status) {
  if (result_.exit() == 0) {
    result_.set_state(pb::OK);
  } else if (result_.exit() == signal_exit_base + SIGKILL &&  // Also from a shell whose child was the victim.
             surroundings_.oom_kills.claim_one_since(oom_kills_before_)) {
    judge(pb::FAILED, pb::OUT_OF_MEMORY, "out of memory: killed by the kernel");
  } else if (WIFSIGNALED(status)) {
    judge(pb::FAILED, pb::SIGNAL, "killed by " + signal_name(WTERMSIG(status)));
  } else {
    judge(pb::FAILED, pb::EXIT_STATUS, fmt::format("exit status {}", result_.exit()));
  }
}

}  // namespace taskbag::worker
