#include "bag/job.h"

#include "bag/invariant.h"

namespace taskbag::bag {

namespace {

constexpr std::uint64_t per_result = 64;

std::uint64_t beyond_usual(const std::string& result) { return std::max(result.size(), per_result) - per_result; }

constexpr bool is_bad(pb::State state) { return is_final(state) && state != pb::OK; }

}  // namespace

template <class Visitor>
void Job::for_each_child(TaskIndex task, Visitor visit) const {
  if (edges_.empty()) return;
  for (std::uint32_t edge = last_edge_[task]; edge != 0; edge = edges_[edge - 1].next) visit(edges_[edge - 1].child);
}

void Job::set_spec(pb::JobSpec spec) {
  spec_ = std::move(spec);
  spec_bytes_ = spec_.ByteSizeLong();
  for (const pb::Policy& policy : spec_.policies()) needs_.emplace_back(policy.needs());
}

void Job::add_tasks(pb::Record::AddTasks record, Time now) {
  if (record.has_spec()) {
    set_spec(std::move(*record.mutable_spec()));
    submitted_ = now;
  }
  const TaskIndex first = tasks_.size();
  for (pb::Tasks& part : *record.mutable_parts()) {
    for (pb::Result& kept : *part.mutable_kept()) {
      const TaskIndex task = kept.task();
      TaskState& state = states_.change(task);
      kept_ += state.state == pb::OK ? 0 : 1;
      state = {.state = pb::OK, .attempt = kept.attempt()};
      set_result(task, std::move(kept));
    }
    google::protobuf::RepeatedPtrField<pb::Result>().Swap(part.mutable_kept());
    tasks_.add(std::move(part));
  }
  admit(first);
  note_end(now);
}

// Derives everything that is not stored for the tasks from `first` on.
void Job::admit(TaskIndex first) {
  const TaskIndex end = tasks_.size();
  outlook_.add(tasks_, first);
  count_broods(first);
  std::vector<TaskIndex> bad_parents;
  bool waits_for_additions = false;
  for (TaskIndex task = first; task < end; ++task) {
    const auto parents = tasks_.parents(task);
    if (!parents.empty() || !edges_.empty()) {
      unmet_parents_.resize(end);
      last_edge_.resize(end);
    }
    for (const TaskIndex parent : parents) {
      edges_.push_back({task, last_edge_[parent]});
      last_edge_[parent] = static_cast<std::uint32_t>(edges_.size());
      if (!is_complete(parent)) ++unmet_parents_[task];
      waits_for_additions |= parent < first && states_[parent].state == pb::OK && !is_complete(parent);
      if (is_bad(states_[parent].state) && states_[task].state == pb::WAITING) bad_parents.push_back(parent);
    }
    ++counts_.at(states_[task].state);
    if (is_final(states_[task].state)) finished_.add(Range::of(task));
    if (!is_final(states_[task].state) && outlook_.has_estimates()) outlook_.count_open(task, cores(task));
    enter(task);
  }
  // A parent that is ok blocks too, if something that it added has ended badly.
  for (TaskIndex task = 0; waits_for_additions && task < first; ++task) {
    if (is_bad(states_[task].state) && tasks_.adder(task)) bad_parents.push_back(task);
  }
  for (const TaskIndex parent : bad_parents) block_descendants(parent);
}

// Lists a task among those that wait for a worker or for a time, if nothing else holds it up.
void Job::enter(TaskIndex task) {
  const TaskState& state = states_[task];
  if (state.state != pb::WAITING || leases_.contains(task) || (!edges_.empty() && unmet_parents_[task] > 0)) return;
  if (state.retry_at == Time{}) {
    ready_[tasks_.policy(task)].add(Range::of(task));
    outlook_.enter(tasks_.policy(task), task);
  } else {
    backing_off_.emplace(state.retry_at, task);
  }
}

// False if it was not ready.
bool Job::leave(TaskIndex task) {
  const auto lane = ready_.find(tasks_.policy(task));
  if (lane == ready_.end() || !lane->second.contains(task)) {
    if (backing_off_.erase({states_[task].retry_at, task}) > 0) states_.change(task).retry_at = {};
    return false;
  }
  lane->second.remove(Range::of(task));
  outlook_.trim(lane->first, lane->second);
  if (lane->second.empty()) ready_.erase(lane);
  return true;
}

void Job::lease(TaskIndex task, ClientId holder) {
  require(leave(task), "a task was leased that is not ready");
  ++states_.change(task).attempt;
  leases_.emplace(task, holder);
  count_lease(task, 1);
}

TaskIndex Job::most_urgent(std::uint32_t policy) const {
  return outlook_.most_urgent(policy).value_or(static_cast<TaskIndex>(ready_.at(policy).front()));
}

void Job::count_lease(TaskIndex task, int sign) {
  if (policy(task).exclusive()) exclusive_leases_ += sign;
  const std::int64_t change = sign * cores(task);
  leased_cores_ += change;
  outlook_.count_leased(task, change);
}

Additions::Waiting Job::release(TaskIndex task) {
  leases_.erase(task);
  count_lease(task, -1);
  return additions_.take(task);
}

void Job::record(const pb::Record::Outcome& outcome, Time now) {
  const TaskIndex task = outcome.result().task();
  const pb::State reported = outcome.result().state();
  require(leases_.contains(task), "a task has an outcome but no lease");
  if (reported != pb::WAITING) set_result(task, outcome.result());
  if (reported == pb::RUNNING) {
    set_state(task, pb::RUNNING);
    return;
  }
  Additions::Waiting additions = release(task);
  TaskState& state = states_.change(task);
  if (reported == pb::WAITING) --state.attempt;
  if (reported == pb::FAILED) ++state.failures;
  if (reported == pb::TIMED_OUT) ++state.timeouts;
  if (reported == pb::LOST) outcome.result().cause() == pb::ALLOCATION_ENDED ? ++state.evictions : ++state.losses;
  if (reported == pb::OK) {
    set_state(task, pb::OK);
    accept(task, std::move(additions), now);
    pass_on_success(task);
  } else if (reported != pb::WAITING && outcome.retry_at() == 0) {
    set_state(task, reported);
    block_descendants(task);
  } else if (stopped_) {
    cancel(task, now);
  } else {
    if (from_micros(outcome.retry_at()) > now) state.retry_at = from_micros(outcome.retry_at());
    set_state(task, pb::WAITING);
    enter(task);
    // A parent may have been redone during the lease, and have failed.
    if (!edges_.empty() && unmet_parents_[task] > 0) {
      state.retry_at = {};
      for (const TaskIndex parent : tasks_.parents(task)) {
        if (is_bad(states_[parent].state)) block_descendants(parent);
      }
    }
  }
  note_end(now);
}

void Job::pass_on_success(TaskIndex task) {
  for (std::optional next = task; next && is_complete(*next);) {
    for_each_child(*next, [&](TaskIndex child) {
      if (--unmet_parents_[child] == 0) enter(child);
    });
    next = tasks_.adder(*next);
    if (next) --broods_.at(*next).incomplete;
  }
}

// Undoes a task's success. Its dependants that are ok stay so: they had checked what they read.
// Those that are leased go on, for the same reason.
void Job::redo(TaskIndex task) {
  require(states_[task].state == pb::OK, "a task was redone that is not ok");
  std::optional next = task;
  for (bool was_complete = is_complete(task); was_complete;) {
    for_each_child(*next, [&](TaskIndex child) {
      if (unmet_parents_[child]++ == 0) leave(child);
    });
    next = tasks_.adder(*next);
    was_complete = next && is_complete(*next);
    if (next) ++broods_.at(*next).incomplete;
  }
  if (result(task).origin_job() != 0) --kept_;
  set_result(task, {});
  set_state(task, pb::WAITING);
}

void Job::stop(bool drain, pb::Cause cause, Time now) {
  if (ended()) return;
  if (!stopped_) stopped_ = cause;
  ready_.clear();
  outlook_.clear_ready();
  backing_off_.clear();
  for (TaskIndex task = 0; task < tasks_.size(); ++task) {
    const bool leased = leases_.contains(task);
    if (is_final(states_[task].state) || (leased && drain)) continue;
    if (leased) release(task);
    if (leased && states_[task].state == pb::WAITING) --states_.change(task).attempt;
    cancel(task, now);
  }
  note_end(now);
}

void Job::cancel(TaskIndex task, Time now) {
  if (states_[task].state == pb::RUNNING) {
    pb::Result interrupted = result(task);
    if (interrupted.ended() == 0) interrupted.set_ended(to_micros(now));
    set_result(task, std::move(interrupted));
  }
  states_.change(task).retry_at = {};
  set_state(task, pb::CANCELLED);
}

void Job::reopen(const pb::Record::Reopen& reopen, Time now) {
  if (reopen.restart()) {
    stopped_.reset();
    spec_.set_owner(reopen.owner());
    spec_.clear_expires_at();
    spec_bytes_ = spec_.ByteSizeLong();
  }
  require(!stopped_, "a stopped job was reopened");
  // Whether a task is blocked is worked out anew, since it may have several bad ancestors.
  IdSet chosen = ids_in(reopen.ranges());
  for (const TaskIndex task : reopen.redo()) {
    redo(task);
    TaskState& state = states_.change(task);
    state.remakes = reopen.restart() ? 0 : state.remakes + 1;
    chosen.add(Range::of(task));
  }
  std::vector<TaskIndex> still_bad;
  for (TaskIndex task = 0; task < tasks_.size(); ++task) {
    const pb::State old = states_[task].state;
    if (old == pb::OK) continue;
    if (old != pb::BLOCKED && !chosen.contains(task)) {
      if (is_bad(old)) still_bad.push_back(task);
      continue;
    }
    TaskState& state = states_.change(task);
    state.failures = state.timeouts = state.losses = state.evictions = 0;
    if (is_bad(old)) set_state(task, pb::WAITING);
    enter(task);
  }
  for (const TaskIndex task : still_bad) block_descendants(task);
  note_end(now);
}

void Job::advance(Time now) {
  if (spec_.expires_at() != 0 && from_micros(spec_.expires_at()) <= now && !stopped_) stop(true, pb::EXPIRED, now);
  while (!backing_off_.empty() && backing_off_.begin()->first <= now) {
    const TaskIndex task = backing_off_.extract(backing_off_.begin()).value().second;
    states_.change(task).retry_at = {};
    enter(task);
  }
}

void Job::block_descendants(TaskIndex task) {
  for (std::vector<TaskIndex> bad{task}; !bad.empty();) {
    const TaskIndex parent = bad.back();
    bad.pop_back();
    // Whatever waits for its adder waits for it too.
    if (const auto adder = tasks_.adder(parent)) bad.push_back(*adder);
    for_each_child(parent, [&](TaskIndex child) {
      if (states_[child].state != pb::WAITING || leases_.contains(child)) return;
      set_state(child, pb::BLOCKED);
      bad.push_back(child);
    });
  }
}

void Job::set_state(TaskIndex task, pb::State state) {
  const pb::State old = std::exchange(states_.change(task).state, state);
  --counts_.at(old);
  ++counts_.at(state);
  if (is_final(state) == is_final(old)) return;
  is_final(state) ? finished_.add(Range::of(task)) : finished_.remove(Range::of(task));
  if (outlook_.has_estimates()) outlook_.count_open(task, is_final(state) ? -cores(task) : cores(task));
}

void Job::set_result(TaskIndex task, pb::Result result) {
  result.clear_task();
  result.clear_attempt();
  result.clear_state();
  std::string& stored = states_.change(task).result;
  evidence_bytes_ -= beyond_usual(stored);
  stored = result.SerializeAsString();
  evidence_bytes_ += beyond_usual(stored);
}

void Job::note_end(Time now) {
  if (!ended()) ended_at_ = {};
  if (ended() && ended_at_ == Time{}) ended_at_ = now;
}

pb::Result Job::result(TaskIndex task) const {
  const TaskState& state = states_[task];
  pb::Result result;
  require(result.ParseFromString(state.result), "a result cannot be decoded");
  result.set_task(task);
  result.set_state(state.state);
  result.set_attempt(state.attempt - (state.state == pb::WAITING && leases_.contains(task) ? 1 : 0));
  if (state.state == pb::CANCELLED) {
    result.set_cause(stopped_.value_or(pb::NO_CAUSE));
    result.clear_detail();
  }
  return result;
}

pb::JobSummary Job::summary() const {
  pb::JobSummary summary;
  summary.set_id(number(id_));
  summary.set_name(spec_.name());
  summary.set_total(tasks_.size());
  summary.mutable_counts()->Add(counts_.begin(), counts_.end());
  summary.set_submitted(to_micros(submitted_));
  summary.set_ended(to_micros(ended_at_));
  summary.set_kept(kept_);
  for (const std::string& node : log_nodes_) summary.add_log_nodes(node);
  if (spec_.has_outputs()) summary.set_output_directory(spec_.directory());
  summary.set_is_owned(spec_.owner() != 0);
  if (ended() && spec_.lifetime() != 0) summary.set_forget_at(to_micros(ended_at_) + spec_.lifetime());
  return summary;
}

std::optional<Time> Job::next_timer(Time now) const {
  if (ended() || stopped_) return std::nullopt;
  Time next = backing_off_.empty() ? Time::max() : backing_off_.begin()->first;
  if (from_micros(spec_.start_at()) > now) next = std::min(next, from_micros(spec_.start_at()));
  if (spec_.expires_at() != 0) next = std::min(next, from_micros(spec_.expires_at()));
  return next == Time::max() ? std::nullopt : std::optional(next);
}

std::uint64_t Job::stored_bytes() const {
  return spec_bytes_ + tasks_.bytes() + additions_.bytes() + evidence_bytes_ + per_result * (finished_.size() + 1);
}

void Job::save(Snapshot& snapshot) const {
  tasks_.save(id_, snapshot);
  states_.save(id_, snapshot);
  additions_.save(id_, snapshot);
  pb::Piece piece;
  piece.set_job_id(number(id_));
  pb::Piece::Job& image = *piece.mutable_job();
  *image.mutable_spec() = spec_;
  image.set_submitted(to_micros(submitted_));
  image.set_ended(to_micros(ended_at_));
  image.set_kept(kept_);
  for (const std::string& node : log_nodes_) image.add_log_nodes(node);
  if (stopped_) image.set_stopped(*stopped_);
  for (const auto& [task, holder] : leases_) {
    image.add_leased_tasks(task);
    image.add_holders(number(holder));
  }
  add_piece(snapshot, std::move(piece));
}

bool Job::restore(pb::Piece piece) {
  if (piece.has_job_tasks()) tasks_.add(std::move(*piece.mutable_job_tasks()));
  if (piece.has_task_states()) states_.restore(std::move(*piece.mutable_task_states()));
  if (piece.has_proposed_tasks()) additions_.add(std::move(*piece.mutable_proposed_tasks()));
  if (!piece.has_job()) return false;
  pb::Piece::Job& image = *piece.mutable_job();
  set_spec(std::move(*image.mutable_spec()));
  submitted_ = from_micros(image.submitted());
  ended_at_ = from_micros(image.ended());
  kept_ = image.kept();
  log_nodes_.insert(image.log_nodes().begin(), image.log_nodes().end());
  if (image.has_stopped()) stopped_ = image.stopped();
  for (int index = 0; index < image.leased_tasks_size(); ++index) {
    leases_.emplace(image.leased_tasks(index), ClientId{image.holders(index)});
  }
  for (TaskIndex task = 0; task < tasks_.size(); ++task) evidence_bytes_ += beyond_usual(states_[task].result);
  admit(0);
  for (const auto& [task, holder] : leases_) count_lease(task, 1);
  return true;
}

}  // namespace taskbag::bag
