#include "sandbox/sandbox.h"

#include <fmt/core.h>

#include <algorithm>
#include <list>

#include "os/clock.h"
#include "sandbox/limits.h"
#include "sandbox/workspace.h"
#include "worker/background.h"
#include "worker/stage.h"

namespace taskbag::sandbox {

namespace {

namespace fs = std::filesystem;
using worker::Ticket;

// The guardian says nothing of a dropped task that had not started, and has killed any other by then.
constexpr Duration time_to_die = std::chrono::seconds(5);

bool needs_directory(const pb::Command& command) {
  if (command.has_sleep()) return false;
  return !command.has_http() || !command.stdout_file().empty() || !command.outputs().empty();
}

os::Fd take(const fs::path& directory) {
  std::error_code error;
  fs::create_directories(directory, error);
  if (error) {
    throw Error(ErrorCode::bad_input, fmt::format("Cannot create the sandbox {}: {}. Give --sandbox a directory that "
                                                  "this user can write.",
                                                  directory.string(), error.message()));
  }
  os::Fd lock = os::try_lock(directory / "taskbag.lock");
  if (!lock) {
    throw Error(ErrorCode::conflict,
                fmt::format("Another worker uses the sandbox {}. Give each its own.", directory.string()));
  }
  return lock;
}

// Runs `work`, and fails the result if that throws.
void attempt_transfer(pb::Result& result, FileLine& line, const std::function<void()>& work) {
  try {
    work();
  } catch (const std::runtime_error& error) {
    if (line.unanswered() > 0) line.hang_up();
    const auto* ours = dynamic_cast<const Error*>(&error);
    result.set_state(pb::FAILED);
    result.set_cause(pb::TRANSFER);
    result.set_detail(std::string("cannot move files: ") + error.what());
    result.set_is_final(ours != nullptr && (ours->code() == ErrorCode::bad_input || ours->code() == ErrorCode::denied));
    result.clear_evidence();
    if (result.ended() == 0) result.set_ended(to_micros(os::now()));
    if (result.started() == 0) result.set_started(result.ended());
  }
}

class Sandbox final : public worker::Stage {
 public:
  Sandbox(net::Loop& loop, Address address, const fs::path& directory, std::uint64_t cache_bytes)
      : loop_(loop),
        address_(std::move(address)),
        lock_(take(directory)),
        tasks_directory_(fs::canonical(directory) / "taskbag-tasks"),
        cache_(fs::canonical(directory) / "taskbag-cache", cache_bytes),
        bury_(loop, [this] { bury(); }) {
    remove_tree(tasks_directory_);
    for (const fs::path& own : {tasks_directory_, directory / "taskbag-cache"}) {
      fs::create_directories(own);
      fs::permissions(own, fs::perms::owner_all);
    }
  }

  ~Sandbox() override {
    for (const auto& [ticket, task] : tasks_) task->stop.request_stop();
    lanes_.clear();
    remove_tree(tasks_directory_);
  }

  void open(ClientId worker, Handlers handlers) override {
    handlers_ = std::move(handlers);
    while (lanes_.size() < lanes) lanes_.emplace_back(address_, worker);
  }

  void instruct(pb::Instructions instructions) override {
    for (const Ticket ticket : instructions.drop()) drop(ticket);
    for (const auto& [ticket, task] : tasks_) {
      if (instructions.revoke() && task->phase == Phase::fetching) task->stop.request_stop();
    }
    pb::Instructions starts;
    starts.mutable_jobs()->Swap(instructions.mutable_jobs());
    starts.mutable_start()->Swap(instructions.mutable_start());
    handlers_.to_guardian(instructions);
    Ticket ticket = instructions.first_ticket();
    for (pb::Assignment& assignment : *starts.mutable_start()) {
      const auto job = std::ranges::find(starts.jobs(), assignment.attempt().job(), &pb::JobContext::job);
      needs_directory(assignment.command()) ? fetch(ticket, *job, std::move(assignment))
                                            : start(ticket, *job, std::move(assignment));
      ++ticket;
    }
  }

  void observe(Ticket ticket, pb::Report::Event event) override {
    const bool is_last = event.has_ended() || event.has_returned();
    is_last&& tasks_.contains(ticket) ? conclude(ticket, std::move(event))
                                      : handlers_.to_worker(ticket, std::move(event));
  }

  void describe_cache(pb::Report& report) override { cache_.describe_changes(report); }
  void server_forgot() override { cache_.count_all_as_gained(); }

 private:
  enum class Phase { fetching, with_guardian, concluding };

  struct Task {
    Workspace workspace;
    Phase phase = Phase::fetching;
    std::stop_source stop;
    std::optional<Duration> dead_by;
  };

  struct Lane {
    Lane(const Address& address, ClientId worker) : line(address, worker) {}

    FileLine line;
    worker::Background thread;
  };

  // What a lane's work returns is then run by the loop.
  using Work = std::function<std::function<void()>(FileLine&)>;

  void in_lane(Work work) {
    waiting_.push_back(std::move(work));
    fill_lanes();
  }

  void fill_lanes() {
    for (Lane& lane : lanes_) {
      if (waiting_.empty() || !busy_.insert(&lane).second) continue;
      lane.thread.add(
          [this, &lane, work = std::move(waiting_.front()), alive = std::weak_ptr(alive_)](const std::stop_token&) {
            loop_.post([this, &lane, alive, then = work(lane.line)] {
              if (alive.expired()) return;
              busy_.erase(&lane);
              then();
              fill_lanes();
            });
          });
      waiting_.pop_front();
    }
  }

  void fetch(Ticket ticket, const pb::JobContext& job, pb::Assignment assignment) {
    const auto task = tasks_[ticket] = std::make_shared<Task>(
        Task{Workspace(tasks_directory_ / std::to_string(ticket), job, std::move(assignment), cache_)});
    in_lane([=, this](FileLine& line) {
      pb::Result result;
      attempt_transfer(result, line, [&] { task->workspace.fetch_inputs(line, task->stop.get_token()); });
      return [=, this] { fetched(ticket, job, result); };
    });
  }

  void fetched(Ticket ticket, const pb::JobContext& job, pb::Result result) {
    Task& task = *tasks_.at(ticket);
    pb::Assignment assignment = task.workspace.assignment();
    if (!task.stop.stop_requested() && result.state() != pb::FAILED) {
      task.phase = Phase::with_guardian;
      assignment.mutable_command()->set_directory(task.workspace.directory());
      return start(ticket, job, std::move(assignment));
    }
    pb::Report::Event event;
    event.set_job(job.job());
    pb::Result& last =
        task.stop.stop_requested() ? *event.mutable_returned() : *event.mutable_ended() = std::move(result);
    last.set_task(assignment.attempt().task());
    last.set_attempt(assignment.attempt().attempt());
    conclude(ticket, std::move(event));
  }

  void start(Ticket ticket, const pb::JobContext& job, pb::Assignment assignment) const {
    pb::Instructions instructions;
    instructions.set_first_ticket(ticket);
    *instructions.add_jobs() = job;
    *instructions.add_start() = std::move(assignment);
    handlers_.to_guardian(instructions);
  }

  void conclude(Ticket ticket, pb::Report::Event event) {
    const std::shared_ptr<Task> task = tasks_.at(ticket);
    if (std::exchange(task->phase, Phase::concluding) == Phase::concluding) return;
    // It goes first, since others wait for its outputs.
    waiting_.emplace_front([this, ticket, task, event = std::move(event)](FileLine& line) mutable {
      if (event.ended().state() == pb::OK) {
        pb::Result& result = *event.mutable_ended();
        attempt_transfer(result, line, [&] { task->workspace.deliver_outputs(result, line, task->stop.get_token()); });
      }
      task->workspace.clear();
      return [=, this] {
        tasks_.erase(ticket);
        handlers_.to_worker(ticket, event);
      };
    });
    fill_lanes();
  }

  void drop(Ticket ticket) {
    const auto found = tasks_.find(ticket);
    if (found == tasks_.end()) return;
    found->second->stop.request_stop();
    found->second->dead_by = os::uptime() + time_to_die;
    bury_.within(time_to_die);
  }

  void bury() {
    for (const auto& [ticket, task] : tasks_) {
      if (!task->dead_by || task->phase != Phase::with_guardian) continue;
      const Duration left = *task->dead_by - os::uptime();
      left > Duration{} ? bury_.within(left) : conclude(ticket, {});
    }
  }

  net::Loop& loop_;
  Address address_;
  os::Fd lock_;
  fs::path tasks_directory_;
  Cache cache_;
  Handlers handlers_;
  std::map<Ticket, std::shared_ptr<Task>> tasks_;
  std::deque<Work> waiting_;
  std::list<Lane> lanes_;
  std::set<const Lane*> busy_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  net::Timer bury_;
};

}  // namespace

std::shared_ptr<worker::Stage> open_sandbox(net::Loop& loop, const Address& address, const fs::path& directory,
                                            std::uint64_t cache_bytes) {
  return std::make_shared<Sandbox>(loop, address, directory, cache_bytes);
}

}  // namespace taskbag::sandbox
