// The process that runs a worker's tasks. It holds the queue, so a slot is refilled without asking anyone, and it
// outlives the worker just long enough to kill them.
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <map>

#include "net/link.h"
#include "os/process_tree.h"
#include "os/spawn.h"
#include "taskbag/error.h"
#include "worker/background.h"
#include "worker/caller.h"
#include "worker/event_batch.h"
#include "worker/fingerprint.h"
#include "worker/guardian_process.h"
#include "worker/leftovers.h"
#include "worker/slots.h"
#include "worker/task.h"
#include "worker/witness.h"
#include "worker/worker.h"

namespace taskbag::worker {

namespace {

constexpr std::size_t reserved_descriptors = 32;  // Beside the two pipes of each task, and the file of a call.

// Every signal is blocked in a guardian, so that only its worker's end can end it.
os::Fd open_signals() {
  sigset_t signals{};
  ::sigaddset(&signals, SIGCHLD);
  ::sigaddset(&signals, SIGTERM);
  os::Fd fd(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!fd) os::throw_errno("Cannot watch child processes");
  return fd;
}

class Guardian {
 public:
  Guardian(net::Loop& loop, os::Fd socket);
  Guardian(const Guardian&) = delete;
  Guardian& operator=(const Guardian&) = delete;
  ~Guardian() {
    os::kill_children([](pid_t) { return true; });
  }

 private:
  struct Running {
    Running(Task::Surroundings& surroundings, Order order) : task(surroundings, std::move(order)) {}

    Task task;
    std::optional<std::string> gpus;
    std::shared_ptr<Witness> witness;  // Of a step.
    Fingerprints::Start fingerprint;   // Of a sweep's row.
  };
  using Completion = std::function<void(pb::Result&, const std::stop_token&)>;

  void obey(std::string_view frame);
  void drop(const std::set<Ticket>& tickets);
  void revoke();
  void enqueue(pb::Instructions& instructions);
  void resume_output();
  void stop_tasks();
  void on_signal();
  void reap();
  void on_over(Ticket ticket);
  void advance();
  void start_what_fits();
  void prepare(Running& running);
  void start(Running& running, const pb::Result& verdict);
  void conclude(Running& running);
  void conclude_slowly(const Order& order, pb::Result result, Completion complete);
  std::set<ino_t> open_pipes();

  net::Loop& loop_;
  net::Link link_;
  EventBatch events_;
  Task::Surroundings surroundings_;
  Slots slots_;
  std::string bag_directory_;
  std::multimap<std::int32_t, Order, std::greater<>> queue_;  // By priority, and then by arrival.
  std::map<Ticket, Running> running_;
  std::map<pid_t, Task*> main_processes_;
  std::vector<Ticket> over_;  // They keep their slots until their leftovers are dead.
  Leftovers leftovers_;
  Fingerprints fingerprints_;
  FileHashes hashes_;
  Background hashing_;
  os::Fd signals_ = open_signals();
  net::Watch signal_watch_;
  net::Timer advance_;
  bool reaping_ = false;
};

Guardian::Guardian(net::Loop& loop, os::Fd socket)
    : loop_(loop),
      link_(loop, std::move(socket),
            {.on_frame = [this](std::string_view frame) { obey(frame); },
             .on_close = [this](const std::string&) { loop_.stop(); },
             .on_drained = [this] { resume_output(); }}),
      events_(loop, link_),
      surroundings_{
          .loop = loop, .events = events_, .oom_kills = OomKills(), .on_over = [this](Ticket t) { on_over(t); }},
      leftovers_({.is_main_process = [this](pid_t pid) { return main_processes_.contains(pid); },
                  .open_pipes = [this] { return open_pipes(); }}),
      signal_watch_(loop, signals_.get(), [this] { on_signal(); }),
      advance_(loop, [this] { advance(); }) {
  link_.limit_frames(2 * limits::frame_bytes);  // The server's largest orders, and tickets.
}

void Guardian::obey(std::string_view frame) {
  pb::Instructions instructions;
  if (!net::decode(frame, instructions)) throw Error(ErrorCode::system, "The worker's instructions are malformed.");
  if (instructions.has_capacity()) {
    slots_ = Slots(instructions.capacity());
    bag_directory_ = instructions.bag_directory();
  }
  if (instructions.has_hold_output()) {
    events_.hold_output(instructions.hold_output());
    resume_output();
  }
  if (!instructions.drop().empty()) drop({instructions.drop().begin(), instructions.drop().end()});
  if (instructions.revoke()) revoke();
  if (instructions.stop()) stop_tasks();
  enqueue(instructions);
  start_what_fits();
}

void Guardian::drop(const std::set<Ticket>& tickets) {
  std::erase_if(queue_, [&](const auto& queued) { return tickets.contains(queued.second.ticket); });
  for (const Ticket ticket : tickets) {
    if (const auto found = running_.find(ticket); found != running_.end()) found->second.task.stop();
  }
}

void Guardian::revoke() {
  for (const auto& [priority, order] : queue_) events_.returned(order);
  queue_.clear();
  events_.send();
}

void Guardian::enqueue(pb::Instructions& instructions) {
  std::map<std::uint64_t, std::shared_ptr<const Order::Job>> jobs;
  for (pb::JobContext& context : *instructions.mutable_jobs()) {
    auto job = std::make_shared<Order::Job>(Order::Job{.context = std::move(context), .bag_directory = bag_directory_});
    for (const pb::Policy& policy : job->context.policies()) job->needs.emplace_back(policy.needs());
    jobs[job->context.job()] = job;
  }
  Ticket ticket = instructions.first_ticket();
  for (pb::Assignment& assignment : *instructions.mutable_start()) {
    const auto& job = jobs.at(assignment.attempt().job());
    queue_.emplace(job->context.priority(), Order{.ticket = ticket++, .job = job, .assignment = std::move(assignment)});
  }
}

void Guardian::resume_output() {
  if (events_.congested()) return;
  for (auto& [ticket, running] : running_) running.task.capture().resume();
}

void Guardian::stop_tasks() {
  for (auto& [ticket, running] : running_) running.task.stop();
}

void Guardian::on_signal() {
  signalfd_siginfo signal{};
  if (::read(signals_.get(), &signal, sizeof signal) <= 0) return;
  // Slurm and systemd send SIGTERM to every process at once. The tasks that die of it are lost, and have not failed.
  if (signal.ssi_signo == SIGTERM) stop_tasks();
  reap();
}

void Guardian::reap() {
  reaping_ = true;
  int status = 0;
  rusage usage{};
  for (pid_t pid = 0; (pid = ::wait4(-1, &status, WNOHANG, &usage)) > 0;) {
    if (const auto main = main_processes_.extract(pid)) main.mapped()->exited(status, usage);
  }
  reaping_ = false;
  advance();
}

void Guardian::on_over(Ticket ticket) {
  over_.push_back(ticket);
  if (!reaping_) advance_.within({});  // Reaping advances anyway, and a timer would cost each task a system call.
}

void Guardian::advance() {
  if (leftovers_.sweep()) {
    for (const Ticket ticket : over_) conclude(running_.extract(ticket).mapped());
    over_.clear();
  } else {
    advance_.within(Leftovers::patience);
  }
  start_what_fits();
}

void Guardian::start_what_fits() {
  const std::size_t descriptors = surroundings_.spawner.descriptor_limit();
  const auto has_descriptors = [&](const Order& order) {
    return running_.empty() ||
           (order.command().has_http() ? 3 : 2) * running_.size() + reserved_descriptors < descriptors;
  };
  while (!queue_.empty() && slots_.fits(queue_.begin()->second) && has_descriptors(queue_.begin()->second)) {
    auto first = queue_.extract(queue_.begin());
    const Ticket ticket = first.mapped().ticket;
    prepare(running_.try_emplace(ticket, surroundings_, std::move(first.mapped())).first->second);
  }
  events_.send_if_running_low(queue_.size());
}

void Guardian::prepare(Running& running) {
  const Order& order = running.task.order();
  running.gpus = slots_.take(order);
  pb::Result verdict;
  if (order.context().has_sweep() && !order.is_added()) {
    running.fingerprint = fingerprints_.start(order.directory(), order.context().env(), order.command());
  } else if (running.witness = std::make_shared<Witness>(order, hashes_); running.witness->is_quick()) {
    running.witness->before(verdict, {});
  } else {
    hashing_.add(
        [this, ticket = order.ticket, witness = running.witness, verdict](const std::stop_token& stop) mutable {
          witness->before(verdict, stop);
          loop_.post([this, ticket, verdict] {
            const auto found = running_.find(ticket);
            if (found != running_.end() && !found->second.task.is_over()) start(found->second, verdict);
            events_.send_if_running_low(queue_.size());
          });
        });
    return;
  }
  start(running, verdict);
}

void Guardian::start(Running& running, const pb::Result& verdict) {
  Task& task = running.task;
  verdict.state() == pb::FAILED ? task.refuse(verdict) : task.start(running.gpus);
  if (task.pid() != 0) main_processes_[task.pid()] = &task;
}

void Guardian::conclude(Running& running) {
  const Order& order = running.task.order();
  slots_.give_back(order);
  pb::Result result = running.task.take_result();
  if (result.state() != pb::OK) {
    events_.ended(order, std::move(result));
  } else if (running.witness && running.witness->is_quick()) {
    running.witness->after(result, {});
    events_.ended(order, std::move(result));
  } else if (running.witness) {
    conclude_slowly(order, std::move(result), std::bind_front(&Witness::after, running.witness));
  } else if (const auto fingerprint = fingerprints_.finish_if_quick(running.fingerprint)) {
    result.set_fingerprint(*fingerprint);
    events_.ended(order, std::move(result));
  } else {
    conclude_slowly(order, std::move(result),
                    [this, start = running.fingerprint](pb::Result& ended, const std::stop_token& stop) {
                      ended.set_fingerprint(fingerprints_.finish(start, stop));
                    });
  }
}

void Guardian::conclude_slowly(const Order& order, pb::Result result, Completion complete) {
  hashing_.add(
      [this, order, result = std::move(result), complete = std::move(complete)](const std::stop_token& stop) mutable {
        complete(result, stop);
        loop_.post([this, order, result] {
          events_.ended(order, result);
          events_.send_if_running_low(queue_.size());
        });
      });
}

std::set<ino_t> Guardian::open_pipes() {
  // Of all tasks, since one whose main process has just exited may not have been reaped yet.
  std::set<ino_t> pipes;
  for (auto& [ticket, running] : running_) {
    for (const ino_t pipe : running.task.capture().pipe_inodes()) pipes.insert(pipe);
  }
  return pipes;
}

}  // namespace

std::optional<int> run_guardian_if_asked(int argc, char** argv) {
  if (argc == 1 && std::string_view(argv[0]) == caller_name) return run_caller();
  if (argc != 1 || std::string_view(argv[0]) != guardian_name) return std::nullopt;
  try {
    ::prctl(PR_SET_NAME, guardian_name);
    ::fcntl(os::inherited_socket, F_SETFD, FD_CLOEXEC);
    os::adopt_orphans();
    net::Loop loop;
    Guardian guardian(loop, os::Fd(os::inherited_socket));
    loop.run();
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "taskbag: The worker's guardian failed: {}\n", error.what());
    return 1;
  }
}

}  // namespace taskbag::worker
