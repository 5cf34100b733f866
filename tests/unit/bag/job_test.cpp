#include <fmt/core.h>

#include <algorithm>

#include "bag/strings.h"
#include "model.h"
#include "taskbag/error.h"

namespace taskbag::bag {
namespace {

// Policy 0 needs one core, and policy 1 needs two and is exclusive.
pb::JobSpec sweep_spec() {
  pb::JobSpec spec;
  spec.mutable_sweep()->add_words();
  spec.add_columns("n");
  for (const std::uint64_t cores : {1U, 2U}) {
    pb::Policy& policy = *spec.add_policies();
    policy.set_exclusive(cores == 2);
    policy.add_needs()->set_name("cores");
    policy.mutable_needs(0)->set_amount(cores);
  }
  return spec;
}

void add_task(pb::Tasks& part, const std::string& cell, std::uint32_t policy, const std::vector<TaskIndex>& parents) {
  part.set_count(part.count() + 1);
  append(*part.mutable_cells(), cell);
  part.add_policies(policy);
  part.add_parent_counts(static_cast<std::uint32_t>(parents.size()));
  part.mutable_parents()->Add(parents.begin(), parents.end());
}

// Keeps only what has happened to each task. What is ready or blocked is worked out from the parents each time.
class JobModel {
 public:
  pb::Record step(Dice& dice, const Bag& bag) {
    const std::uint32_t kind = dice.below(40);
    if (jobs_.empty() || (kind == 0 && jobs_.size() < 3)) return submit(dice);
    const std::uint64_t id = 1 + dice.below(jobs_.size());
    Work& job = jobs_[id - 1];
    if (kind < 3 && !job.ended() && !job.stopped && job.tasks.size() < 20) return grow(dice, id, job);
    if (kind == 3) return stop(dice, id, job);
    if (kind < 6) return reopen(dice, id, job);
    if (kind == 6 && job.ended()) return revive(id, bag);
    std::vector<TaskIndex> movable;
    for (TaskIndex task = 0; task < job.tasks.size(); ++task) {
      if (job.tasks[task].holder != 0 || job.ready(task)) movable.push_back(task);
    }
    if (kind < 10 || movable.empty()) {
      now_ += dice.below(30);
      for (Work& each : jobs_) each.pass_time(now_);
      return time_record(now_);
    }
    const TaskIndex task = movable[dice.below(movable.size())];
    if (!job.ready(task) && job.tasks.size() < 20 && dice.one_in(4)) return propose(dice, id, task);
    return job.ready(task) ? lease(dice, id, task) : report(dice, id, task);
  }

  std::string describe() const {
    std::string text;
    std::array<std::string, holder_count + 1> held;
    std::array<std::int64_t, holder_count + 1> cores{};
    for (std::size_t id = 1; const Work& job : jobs_) {
      std::array<std::uint32_t, pb::State_ARRAYSIZE> counts{};
      bool runnable = false;
      bool exclusive = false;
      for (TaskIndex index = 0; index < job.tasks.size(); ++index) {
        Task task = job.tasks[index];
        task.state = job.state(index);
        text += line(std::to_string(index), task, job.ready(index), task.holder, task.exit);
        ++counts.at(task.state);
        runnable |= job.ready(index) && job.start_at <= now_;
        exclusive |= task.holder != 0 && task.policy == 1;
        held.at(task.holder) += fmt::format("{}.{} ", id, index);
        cores.at(task.holder) += task.policy + 1;
      }
      for (const std::uint32_t count : counts) text += fmt::format("{} ", count);
      text += heading(id++, runnable, job.ended(), job.stopped, exclusive);
    }
    for (std::uint64_t id = 1; id <= holder_count; ++id) text += fmt::format("{}{} cores\n", held.at(id), cores.at(id));
    return text;
  }

  static std::string describe(const Bag& bag) {
    std::string text;
    for (const auto& [id, job] : bag.jobs()) {
      for (TaskIndex task = 0; task < job.tasks().size(); ++task) {
        const auto lane = job.ready().find(job.tasks().policy(task));
        const bool ready = lane != job.ready().end() && lane->second.contains(task);
        const std::uint64_t holder = job.leases().contains(task) ? number(job.leases().at(task)) : 0;
        text += line(job.tasks().adder(task) ? std::to_string(task) : job.tasks().row(task).at(0), job.state(task),
                     ready, holder, job.result(task).exit());
      }
      RC_ASSERT(job.outlook().heads().size() == job.ready().size());
      for (const Outlook::Head& head : job.outlook().heads()) RC_ASSERT(head.task == job.most_urgent(head.policy));
      const pb::JobSummary summary = job.summary();
      RC_ASSERT((summary.ended() != 0) == job.ended());
      for (const std::uint32_t count : summary.counts()) text += fmt::format("{} ", count);
      text += heading(number(id), bag.runnable_jobs().contains(id), bag.ended_jobs().contains(id), job.stopped(),
                      job.exclusive_leased());
    }
    for (const auto& [id, holder] : bag.holders()) {
      for (const auto& [job, task] : holder.tasks) text += fmt::format("{}.{} ", number(job), task);
      text += fmt::format("{} cores\n", holder.used[Resources::cores]);
    }
    return text;
  }

 private:
  struct Task : TaskState {
    std::vector<TaskIndex> parents;
    std::uint32_t policy = 0;
    std::uint64_t holder = 0;
    std::int32_t exit = 0;
    std::vector<bool> proposed;  // For each, whether it waits for the one before it.
    std::vector<TaskIndex> added;
  };

  struct Work {
    std::vector<Task> tasks;
    std::int64_t start_at = 0;
    std::int64_t expires_at = 0;
    bool stopped = false;

    pb::State state(TaskIndex task) const {
      if (tasks[task].state != pb::WAITING || tasks[task].holder != 0) return tasks[task].state;
      return any_bad(tasks[task].parents) ? pb::BLOCKED : pb::WAITING;
    }
    bool any_bad(const std::vector<TaskIndex>& some) const {
      return std::ranges::any_of(some,
                                 [&](TaskIndex task) { return state(task) > pb::OK || any_bad(tasks[task].added); });
    }
    bool all_complete(const std::vector<TaskIndex>& some) const {
      return std::ranges::all_of(
          some, [&](TaskIndex task) { return tasks[task].state == pb::OK && all_complete(tasks[task].added); });
    }
    void accept(TaskIndex adder, const std::vector<bool>& proposed) {
      if (!tasks[adder].added.empty()) return;
      for (const bool waits : proposed) {
        const auto index = static_cast<TaskIndex>(tasks.size());
        tasks.emplace_back().state = stopped ? pb::CANCELLED : pb::WAITING;
        if (waits) tasks[index].parents.push_back(index - 1);
        tasks[adder].added.push_back(index);
      }
    }
    bool ready(TaskIndex index) const {
      const Task& task = tasks[index];
      return task.state == pb::WAITING && task.holder == 0 && task.retry_at == Time{} && all_complete(task.parents);
    }
    std::vector<TaskIndex> unfinished() const {
      std::vector<TaskIndex> found;
      for (TaskIndex task = 0; task < tasks.size(); ++task) {
        if (state(task) < pb::OK) found.push_back(task);
      }
      return found;
    }
    bool ended() const { return unfinished().empty(); }
    bool can_redo(TaskIndex index) const {
      const auto has_added = [](const Task& task) { return !task.added.empty(); };
      return tasks[index].state == pb::OK && (ended() || std::ranges::none_of(tasks, has_added));
    }
    // Waiting for a parent that is redone takes the place of a backoff.
    void end_needless_backoffs() {
      for (Task& task : tasks) {
        if (!all_complete(task.parents)) task.retry_at = {};
      }
    }
    void stop(bool drain) {
      for (const TaskIndex index : unfinished()) {
        stopped = true;
        Task& task = tasks[index];
        if (task.holder != 0 && drain) continue;
        if (std::exchange(task.holder, 0) != 0 && task.state == pb::WAITING) --task.attempt;
        task.state = pb::CANCELLED;
        task.retry_at = {};
      }
    }
    void pass_time(std::int64_t now) {
      if (expires_at != 0 && expires_at <= now && !stopped) stop(true);
      for (Task& task : tasks) {
        if (to_micros(task.retry_at) <= now) task.retry_at = {};
      }
    }
  };

  static std::string line(std::string_view cell, const TaskState& task, bool ready, std::uint64_t holder, int exit) {
    return fmt::format("task {} {} ready {} holder {} attempt {} spent {}/{}/{} retry {} exit {}\n", cell,
                       pb::State_Name(task.state), ready, holder, task.attempt, task.failures, task.timeouts,
                       task.losses, to_micros(task.retry_at), exit);
  }

  static std::string heading(std::uint64_t id, bool runnable, bool ended, bool stopped, bool exclusive) {
    return fmt::format("job {} runnable {} ended {} stopped {} exclusive {}\n", id, runnable, ended, stopped,
                       exclusive);
  }

  pb::Record submit(Dice& dice) {
    Work& job = jobs_.emplace_back();
    if (dice.one_in(4)) job.start_at = now_ + dice.below(60);
    if (dice.one_in(4)) job.expires_at = now_ + dice.below(200) - 10;
    pb::Record record = grow(dice, jobs_.size(), job);
    pb::JobSpec& spec = *record.mutable_add_tasks()->mutable_spec() = sweep_spec();
    spec.set_start_at(job.start_at);
    spec.set_expires_at(job.expires_at);
    return record;
  }

  // The new tasks come in a random order of ranks, so an edge may point forwards, and into a later part.
  pb::Record grow(Dice& dice, std::uint64_t id, Work& job) const {
    std::vector<std::uint32_t> ranks(job.tasks.size());
    for (std::uint32_t count = 1 + dice.below(8); count > 0; --count) ranks.push_back(1 + dice.below(5));
    const bool has_edges = !dice.one_in(4);
    pb::Record record;
    pb::Record::AddTasks& added = *record.mutable_add_tasks();
    added.set_job(id);
    for (auto index = static_cast<TaskIndex>(job.tasks.size()); index < ranks.size(); ++index) {
      Task& task = job.tasks.emplace_back();
      task.policy = dice.below(2);
      for (int edge = 0; has_edges && edge < 3; ++edge) {
        const TaskIndex parent = dice.below(ranks.size());
        if (ranks[parent] < ranks[index]) task.parents.push_back(parent);
      }
      if (added.parts().empty() || dice.one_in(3)) added.add_parts();
      pb::Tasks& part = *added.mutable_parts()->rbegin();
      add_task(part, std::to_string(index), task.policy, task.parents);
      if (!dice.one_in(8)) continue;
      pb::Result& kept = *part.add_kept();
      kept.set_task(index);
      kept.set_state(task.state = pb::OK);
      kept.set_attempt(task.attempt = 2);
    }
    job.pass_time(now_);
    return record;
  }

  pb::Record lease(Dice& dice, std::uint64_t id, TaskIndex index) {
    Task& task = jobs_[id - 1].tasks[index];
    ++task.attempt;
    task.proposed.clear();
    pb::Record record;
    record.mutable_lease()->set_job(id);
    record.mutable_lease()->set_holder(task.holder = 1 + dice.below(holder_count));
    record.mutable_lease()->add_tasks(index);
    return record;
  }

  pb::Record propose(Dice& dice, std::uint64_t id, TaskIndex index) {
    pb::Record record;
    pb::Record::Propose& proposal = *record.mutable_propose();
    proposal.set_job(id);
    proposal.set_task(index);
    *proposal.add_policies() = sweep_spec().policies(0);
    pb::Tasks& part = *proposal.add_parts();
    for (TaskIndex task = 0, count = 1 + dice.below(3); task < count; ++task) {
      const bool waits = task > 0 && dice.one_in(2);
      add_task(part, "added", 0, waits ? std::vector{task - 1} : std::vector<TaskIndex>());
      jobs_[id - 1].tasks[index].proposed.push_back(waits);
    }
    return record;
  }

  pb::Record report(Dice& dice, std::uint64_t id, TaskIndex index) {
    constexpr std::array fates{pb::OK,      pb::OK,      pb::OK,     pb::OK,        pb::RUNNING,
                               pb::RUNNING, pb::WAITING, pb::FAILED, pb::TIMED_OUT, pb::LOST};
    const pb::State fate = fates.at(dice.below(fates.size()));
    const bool again = fate == pb::WAITING || (fate > pb::OK && dice.one_in(2));
    Work& job = jobs_[id - 1];
    Task& task = job.tasks[index];
    pb::Record record;
    pb::Record::Outcome& outcome = *record.mutable_outcome();
    outcome.set_job(id);
    outcome.mutable_result()->set_task(index);
    outcome.mutable_result()->set_state(fate);
    if (fate != pb::WAITING) outcome.mutable_result()->set_exit(task.exit = static_cast<int>(dice.below(100)));
    if (fate != pb::WAITING && again) outcome.set_retry_at(now_ + dice.below(3) * 15);

    if (fate != pb::RUNNING) task.holder = 0;
    if (fate == pb::WAITING) --task.attempt;
    if (fate == pb::FAILED) ++task.failures;
    if (fate == pb::TIMED_OUT) ++task.timeouts;
    if (fate == pb::LOST) ++task.losses;
    task.state = !again ? fate : job.stopped ? pb::CANCELLED : pb::WAITING;
    if (task.state == pb::WAITING && outcome.retry_at() > now_) task.retry_at = from_micros(outcome.retry_at());
    job.end_needless_backoffs();
    if (fate == pb::OK) job.accept(index, std::exchange(task.proposed, {}));
    return record;
  }

  static pb::Record stop(Dice& dice, std::uint64_t id, Work& job) {
    pb::Record record;
    record.mutable_stop()->set_job(id);
    record.mutable_stop()->set_drain(dice.one_in(2));
    job.stop(record.stop().drain());
    return record;
  }

  pb::Record reopen(Dice& dice, std::uint64_t id, Work& job) const {
    pb::Record record;
    pb::Record::Reopen& reopen = *record.mutable_reopen();
    reopen.set_job(id);
    reopen.set_restart(job.stopped || (job.expires_at != 0 && job.expires_at <= now_) || dice.one_in(2));
    const TaskIndex redone = dice.below(job.tasks.size());
    if (job.can_redo(redone)) {
      reopen.add_redo(redone);
      Task& task = job.tasks[redone];
      task.state = pb::WAITING;
      task.exit = task.failures = task.timeouts = task.losses = 0;
      job.end_needless_backoffs();
    }
    if (reopen.restart()) job = {.tasks = job.tasks, .start_at = job.start_at};
    for (TaskIndex index = 0; index < job.tasks.size(); ++index) {
      if (dice.one_in(3)) continue;
      append(*reopen.mutable_ranges(), Range::of(index));
      Task& task = job.tasks[index];
      if (task.state == pb::OK) continue;
      task.failures = task.timeouts = task.losses = 0;
      if (task.state > pb::OK) task.state = pb::WAITING;
    }
    return record;
  }

  // A trip to the archive and back changes nothing, which is checked on a copy.
  pb::Record revive(std::uint64_t id, const Bag& bag) const {
    Snapshot pieces;
    bag.job(JobId{id})->save(pieces);
    Bag copy = bag;
    pb::Record record;
    record.set_archived(id);
    copy.apply(record);
    RC_ASSERT(copy.job(JobId{id}) == nullptr);
    for (const auto& encode : pieces) encode(*record.mutable_revive()->add_pieces());
    copy.apply(record);
    RC_ASSERT(describe(copy) == describe());
    RC_ASSERT(copy.stored_bytes() == bag.stored_bytes());
    return time_record(now_);
  }

  std::int64_t now_ = start_of_time;
  std::vector<Work> jobs_;
};

RC_GTEST_PROP(Jobs, FollowTheModelAndSurviveASnapshot, ()) { check_against<JobModel>(); }

std::string verdict_on(const std::vector<std::vector<TaskIndex>>& parents, std::uint32_t policy = 0) {
  google::protobuf::RepeatedPtrField<pb::Tasks> parts;
  for (const std::vector<TaskIndex>& each : parents) add_task(*parts.Add(), "cell", policy, each);
  try {
    TaskTable().check(sweep_spec(), parts);
    return "fine";
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(Jobs, MustBeGraphsWithoutCycles) {
  const std::string cycle = "The job is malformed: its tasks depend on each other in a cycle.";
  EXPECT_EQ(verdict_on({{1, 2, 2}, {2}, {}}), "fine");
  EXPECT_EQ(verdict_on({{0}}), cycle);
  EXPECT_EQ(verdict_on({{}, {0, 3}, {1}, {2}}), cycle);
  EXPECT_EQ(verdict_on({{}, {2}}), "The job is malformed: an edge leads to an unknown task.");
  EXPECT_EQ(verdict_on({{}}, 2), "The job is malformed: a task has an unknown policy.");
}

}  // namespace
}  // namespace taskbag::bag
