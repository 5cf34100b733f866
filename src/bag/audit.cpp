#include "bag/audit.h"

#include <fmt/core.h>

#include <algorithm>

#include "bag/bag.h"
#include "bag/job_shape.h"
#include "bag/strings.h"
#include "taskbag/error.h"
#include "taskbag/limits.h"

namespace taskbag::bag {

namespace {

using Depth = SnapshotAudit::Depth;
using Holders = std::set<std::uint64_t>;

constexpr std::uint64_t highest_id = std::uint64_t{1} << 62U;

void expect(bool holds, std::string_view fault) {
  if (!holds) throw Error(ErrorCode::bad_input, fmt::format("{}.", fault));
}

void check_time(std::int64_t micros) { expect(is_time(micros), "A time is out of range"); }

void check_column(const pb::Strings& column, std::int64_t rows) {
  expect(well_formed(column) && column.sizes_size() == rows, "A column's sizes do not add up");
}

void check_holder(const pb::Holder& holder) {
  check_time(holder.lease());
  check_time(holder.ends_at());
}

class JobAudit {
 public:
  JobAudit(std::uint64_t id, Depth depth) : id_(id), depth_(depth) {}

  // True for the last piece.
  bool check(const pb::Piece& piece, const Holders& holders) {
    expect(piece.job_id() == id_, "A job lacks its last piece");
    if (piece.has_job_tasks()) check_part(piece.job_tasks());
    if (piece.has_proposed_tasks()) check_proposed(piece.proposed_tasks());
    for (const pb::Piece::TaskStates::Task& task : piece.task_states().tasks()) check_state(task);
    if (piece.has_job()) check_whole(piece.job(), holders);
    return piece.has_job();
  }

  std::uint64_t size() const { return tasks_.count; }

 private:
  struct Tasks {
    std::uint64_t count = 0;
    std::uint64_t parents_end = 0;
  };

  void count(const pb::Tasks& part, Tasks& tasks) {
    check_columns(part, depth_ == Depth::deep ? [](const pb::Step&) {} : std::function<void(const pb::Step&)>());
    needs_.add(part);
    tasks.count += part.count();
    expect_of_job(tasks.count <= limits::job_tasks, "it has too many tasks");
    for (const std::uint64_t parent : part.parents()) tasks.parents_end = std::max(tasks.parents_end, parent + 1);
  }

  void check_part(const pb::Tasks& part) {
    if (part.has_added_by()) {
      expect_of_job(part.added_by() < size(), "a task comes before the one that added it");
      const bool goes_on = last_adder_ == part.added_by();
      expect_of_job(adders_.insert(part.added_by()).second || goes_on, "a task has added others twice");
    }
    last_adder_ = part.has_added_by() ? std::optional(part.added_by()) : std::nullopt;
    count(part, tasks_);
  }

  void check_proposed(const pb::Tasks& part) {
    expect_of_job(part.has_added_by(), "tasks were added by nobody");
    count(part, proposed_[part.added_by()]);
  }

  void check_state(const pb::Piece::TaskStates::Task& task) {
    expect_of_job(task.index() >= next_state_ && task.index() < size() && pb::State_IsValid(task.state()),
                  "a task's state is unknown or out of place");
    next_state_ = task.index() + 1;
    check_time(task.retry_at());
    if (is_final(task.state())) finished_.add(Range::of(task.index()));
    if (task.state() == pb::RUNNING) running_.insert(task.index());
    if (depth_ == Depth::shallow) return;
    expect_of_job(result_.ParseFromString(task.result()), "a result cannot be decoded");
    check_time(result_.started());
    check_time(result_.ended());
  }

  void check_whole(const pb::Piece::Job& job, const Holders& holders) const {
    check_spec(job.spec());
    needs_.check(job.spec());
    check_time(job.submitted());
    check_time(job.ended());
    expect_of_job(tasks_.parents_end <= size(), "an edge leads to an unknown task");
    expect_of_job((job.ended() != 0) == (finished_.size() == size()), "its end does not fit its tasks' states");
    const std::set<TaskIndex> leased(job.leased_tasks().begin(), job.leased_tasks().end());
    expect_of_job(
        job.leased_tasks_size() == job.holders_size() && std::ranges::includes(leased, running_) &&
            std::ranges::all_of(leased, [&](TaskIndex task) { return task < size() && !finished_.contains(task); }) &&
            std::ranges::all_of(job.holders(), [&](std::uint64_t holder) { return holders.contains(holder); }),
        "its leases do not fit its tasks");
    for (const auto& [adder, tasks] : proposed_) {
      expect_of_job(leased.contains(adder) && tasks.parents_end <= tasks.count, "added tasks do not fit it");
    }
  }

  std::uint64_t id_;
  Depth depth_;
  PartNeeds needs_;
  Tasks tasks_;
  std::map<TaskIndex, Tasks> proposed_;
  std::set<TaskIndex> adders_;
  std::optional<TaskIndex> last_adder_;
  TaskIndex next_state_ = 0;
  IdSet finished_;
  std::set<TaskIndex> running_;
  pb::Result result_;
};

class QueueAudit {
 public:
  void check(const pb::Piece::QueueTasks& tasks) {
    expect(!is_described_, "A queue's pieces are out of order");
    const std::uint64_t before = unplaced_.size();
    for (const Range range : ranges_in(tasks.ranges())) {
      expect(range.first >= end_ && range.end <= highest_id, "A queue's tasks are out of order");
      end_ = range.end;
      unplaced_.add(range);
    }
    const auto rows = static_cast<std::int64_t>(unplaced_.size() - before);
    check_column(tasks.payloads(), rows);
    for (const int size : {tasks.attempts_size(), tasks.priorities_size(), tasks.retries_size(), tasks.failures_size(),
                           tasks.losses_size(), tasks.flags_size()}) {
      expect(size == rows, "A column has the wrong length");
    }
    const std::int32_t* priority = tasks.priorities().data();
    for (const Range range : ranges_in(tasks.ranges())) {
      for (Range run{range.first, range.first}; run.end < range.end; run.first = run.end) {
        const std::int32_t shared = *priority;
        for (; run.end < range.end && *priority == shared; ++run.end) ++priority;
        by_priority_[shared].add(run);
      }
    }
  }

  void check(const pb::Piece::Answers& answers) {
    check_column(answers.answers(), answers.ids_size());
    expect(!is_described_ && answers.times_size() == answers.ids_size(), "A queue's answers are malformed");
    std::ranges::for_each(answers.times(), check_time);
    for (const QueueTaskId id : answers.ids()) {
      expect(id >= answers_end_ && id < highest_id && !unplaced_.contains(id), "A queue's answers are out of order");
      answers_end_ = id + 1;
    }
    end_ = std::max(end_, answers_end_);
  }

  // Only the first has groups. Others follow if the dead list is long.
  void check(const pb::Piece::Queue& queue, const Holders& holders, std::uint64_t tasks_put) {
    expect(end_ > 0 && queue.next_id() >= end_ && queue.next_id() <= tasks_put + 1, "A queue's ids are out of range");
    for (const auto* groups : {&queue.ready(), &queue.delayed(), &queue.held()}) {
      std::set<std::int64_t> keys;
      for (const pb::Piece::Queue::Group& group : *groups) {
        expect(!is_described_ && keys.insert(group.key()).second, "A queue has a list twice");
        for (const Range range : ranges_in(group.ranges())) place(range);
      }
    }
    for (const auto& group : queue.ready()) {
      expect(!group.ranges().empty(), "A queue's ready list is malformed");
      IdSet misplaced = ids_in(group.ranges());
      misplaced.remove(by_priority_[group.key()]);
      expect(misplaced.empty(), "A queue lists a task under another priority than its own");
    }
    for (const auto& group : queue.expiring()) ranges_in(group.ranges());
    for (const auto& group : queue.held())
      expect(holders.contains(group.key()), "A queue's task has an unknown holder");
    for (const pb::Piece::Queue::Dead& dead : queue.dead()) place(Range::of(dead.id()));
    is_described_ = true;
  }

  void check_end() const {
    expect(is_described_ && unplaced_.empty(), "A queue has a task that is on none of its lists");
  }

 private:
  void place(Range range) {
    const std::uint64_t before = unplaced_.size();
    unplaced_.remove(range);
    expect(range.first < range.end && before - unplaced_.size() == range.size(),
           "A queue lists a task twice, or one that it lacks");
  }

  IdSet unplaced_;
  std::map<std::int64_t, IdSet> by_priority_;
  QueueTaskId end_ = 0;
  QueueTaskId answers_end_ = 0;
  bool is_described_ = false;
};

bool is_of_job(const pb::Piece& piece) {
  return piece.has_job_tasks() || piece.has_task_states() || piece.has_proposed_tasks() || piece.has_job();
}

void check_revival(const Bag& bag, const pb::Record::Revive& revive) {
  const std::uint64_t id = revive.pieces().empty() ? 0 : revive.pieces(0).job_id();
  JobAudit audit(id, Depth::shallow);
  const auto last = std::ranges::find_if(revive.pieces(), [&](const auto& piece) { return audit.check(piece, {}); });
  expect(bag.job(JobId{id}) == nullptr && revive.pieces().end() - last == 1, "A job is brought back twice, or in part");
}

void check_added(const Bag& bag, const pb::Record::AddTasks& added) {
  if (added.has_spec()) {
    check_spec(added.spec());
    expect(bag.job(JobId{added.job()}) == nullptr, "A job's id is taken");
    return TaskTable().check(added.spec(), added.parts());
  }
  const Job& job = bag.jobs().at(JobId{added.job()});
  job.tasks().check(job.spec(), added.parts());
}

void check_proposal(const pb::Record::Propose& proposal) {
  pb::JobSpec spec;
  *spec.mutable_policies() = proposal.policies();
  check_spec(spec);
  TaskTable().check(spec, proposal.parts());
}

}  // namespace

struct SnapshotAudit::State {
  void check_header(const pb::Piece::Header& next) {
    expect(!header && next.next_job() > 0 && next.next_job() <= highest_id && next.tasks_put() < highest_id,
           "A header is repeated or malformed");
    check_time(next.time());
    ranges_in(next.forgotten_jobs());
    header = next;
  }

  // Queues come in the order of their names.
  QueueAudit& queue_named(const std::string& name) {
    if (!queue || name != queue_name) {
      expect(!queue_name || name > queue_name, "The queues are out of order");
      if (queue) queue->check_end();
      queue_name = name;
      queue.emplace();
    }
    return *queue;
  }

  // Returns the job's size after its last piece.
  std::optional<std::uint64_t> check_job(const pb::Piece& piece, const Holders& known) {
    if (!job) {
      const std::uint64_t id = piece.job_id();
      expect(header && id > 0 && id < header->next_job() && !jobs.contains(id), "A job's id is repeated or too large");
      jobs.add(Range::of(id));
    }
    JobAudit& audit = job ? *job : job.emplace(piece.job_id(), depth);
    if (!audit.check(piece, known)) return std::nullopt;
    const std::uint64_t size = audit.size();
    job.reset();
    return size;
  }

  Depth depth = Depth::shallow;
  std::optional<pb::Piece::Header> header;
  Holders holders;
  std::optional<std::string> value_key;
  std::optional<std::string> queue_name;
  std::optional<QueueAudit> queue;
  IdSet jobs;
  std::optional<JobAudit> job;
  bool is_in_archive = false;
  std::optional<pb::JobSummary> awaited_summary;
};

SnapshotAudit::SnapshotAudit(Depth depth) : state_(std::make_shared<State>(State{.depth = depth})) {}

void SnapshotAudit::check(const pb::Piece& piece) {
  State& state = *state_;
  if (piece.has_header()) state.check_header(piece.header());
  if (piece.kind_case() == pb::Piece::KIND_NOT_SET) return;  // It is from a newer release, and is refused as that.
  expect(state.header && !state.is_in_archive, "The pieces are out of order");
  if (is_of_job(piece)) state.check_job(piece, state.holders);
  if (piece.has_holder()) {
    expect(state.holders.insert(piece.holder().id()).second, "A worker is repeated");
    check_holder(piece.holder().holder());
  }
  if (piece.has_value()) {
    expect(piece.value().key() > state.value_key, "The values are out of order");
    state.value_key = piece.value().key();
  }
  check_time(piece.receipts().time());
  constexpr int fields_of_key = 5;  // The last is its time.
  for (int field = fields_of_key - 1; field < piece.keys().entries_size(); field += fields_of_key) {
    check_time(static_cast<std::int64_t>(piece.keys().entries(field)));
  }
  if (piece.has_queue_tasks()) state.queue_named(piece.queue_tasks().queue()).check(piece.queue_tasks());
  if (piece.has_answers()) state.queue_named(piece.answers().queue()).check(piece.answers());
  if (piece.has_queue()) {
    state.queue_named(piece.queue().name()).check(piece.queue(), state.holders, state.header->tasks_put());
  }
}

void SnapshotAudit::check_archived(const pb::Piece& piece) {
  State& state = *state_;
  if (!std::exchange(state.is_in_archive, true)) check_end();
  expect(is_of_job(piece) && !state.awaited_summary, "The pieces of the archive are out of order");
  const std::optional<std::uint64_t> size = state.check_job(piece, {});
  if (!size) return;
  pb::JobSummary& summary = state.awaited_summary.emplace();
  summary.set_id(piece.job_id());
  summary.set_total(static_cast<std::uint32_t>(*size));
  summary.set_ended(piece.job().ended());
}

void SnapshotAudit::check_archived(const pb::JobSummary& summary) {
  const std::optional<pb::JobSummary> awaited = std::exchange(state_->awaited_summary, std::nullopt);
  expect(awaited && summary.id() == awaited->id() && summary.total() == awaited->total() && summary.ended() != 0 &&
             summary.ended() == awaited->ended() && summary.counts_size() == pb::State_ARRAYSIZE,
         "A job's summary does not fit the job");
  check_time(summary.submitted());
  check_time(summary.forget_at() / 2);  // It is the sum of two.
}

void SnapshotAudit::check_end() {
  if (state_->queue) state_->queue->check_end();
  state_->queue.reset();
  expect(!state_->job && !state_->awaited_summary, "A job lacks its last piece");
}

void JournalAudit::check(const Bag& bag, const pb::Record& record) {
  switch (record.kind_case()) {
    case pb::Record::kTime:
      return check_time(record.time());
    case pb::Record::kJoined:
      return check_holder(record.joined().holder());
    case pb::Record::kPut:
      return check_column(record.put().payloads(), record.put().payloads().sizes_size());
    case pb::Record::kQueueSettle:
      return check_column(record.queue_settle().answers(), record.queue_settle().answered_size());
    case pb::Record::kAddTasks:
      return check_added(bag, record.add_tasks());
    case pb::Record::kPropose:
      return check_proposal(record.propose());
    case pb::Record::kRevive:
      return check_revival(bag, record.revive());
    case pb::Record::kRestore:
      if (!bag.is_restoring()) backup_ = SnapshotAudit();
      for (const pb::Piece& piece : record.restore().pieces()) backup_.check(piece);
      if (record.restore().step() == pb::Record::Restore::COMMIT) backup_.check_end();
      return;
    default:
      return;
  }
}

}  // namespace taskbag::bag
