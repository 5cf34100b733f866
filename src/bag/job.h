#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "bag/additions.h"
#include "bag/id_set.h"
#include "bag/outlook.h"
#include "bag/resources.h"
#include "bag/task_states.h"
#include "bag/task_table.h"

namespace taskbag::bag {

// A set of tasks with dependencies, and the transitions between their states.
class Job {
 public:
  explicit Job(JobId id) : id_(id) {}

  void add_tasks(pb::Record::AddTasks record, Time now);
  void propose(pb::Record::Propose record);
  void lease(TaskIndex task, ClientId holder);
  void record(const pb::Record::Outcome& outcome, Time now);
  // Cancels what is not leased, and unless `drain` the leased tasks too.
  void stop(bool drain, pb::Cause cause, Time now);
  void reopen(const pb::Record::Reopen& reopen, Time now);
  void advance(Time now);
  void add_log_node(const std::string& node) { log_nodes_.insert(node); }

  JobId id() const { return id_; }
  const pb::JobSpec& spec() const { return spec_; }
  const TaskTable& tasks() const { return tasks_; }
  const TaskState& state(TaskIndex task) const { return states_[task]; }
  const pb::Policy& policy(TaskIndex task) const { return spec_.policies(static_cast<int>(tasks_.policy(task))); }
  const Resources& needs(std::uint32_t policy) const { return needs_[policy]; }
  pb::Result result(TaskIndex task) const;
  pb::JobSummary summary() const;
  // The nodes that hold some of its output. A single server has no name, is never listed, and holds it all.
  const std::set<std::string>& log_nodes() const { return log_nodes_; }
  bool is_logged_on(const std::string& node) const { return node.empty() || log_nodes_.contains(node); }

  // It is ok, and what it added is complete too. This is what its dependants wait for.
  bool is_complete(TaskIndex task) const;
  Range added_by(TaskIndex task) const;
  const Additions& additions() const { return additions_; }

  // The tasks whose parents are ok and whose backoff is over, by policy.
  const std::map<std::uint32_t, IdSet>& ready() const { return ready_; }
  // Of those, the one with the longest path ahead of it, or else the first.
  TaskIndex most_urgent(std::uint32_t policy) const;
  const Outlook& outlook() const { return outlook_; }
  const std::map<TaskIndex, ClientId>& leases() const { return leases_; }
  std::int64_t leased_cores() const { return leased_cores_; }
  std::int64_t cores(TaskIndex task) const { return needs(tasks_.policy(task))[Resources::cores]; }
  const IdSet& finished_tasks() const { return finished_; }
  std::uint32_t count(pb::State state) const { return counts_.at(state); }
  std::uint32_t failed_count() const { return count(pb::FAILED) + count(pb::TIMED_OUT) + count(pb::LOST); }
  bool exclusive_leased() const { return exclusive_leases_ > 0; }
  bool stopped() const { return stopped_.has_value(); }
  bool ended() const { return finished_.size() == tasks_.size(); }
  bool runnable(Time now) const { return !ready_.empty() && from_micros(spec_.start_at()) <= now; }
  std::optional<Time> next_timer(Time now) const;
  std::uint64_t stored_bytes() const;

  void save(Snapshot& snapshot) const;
  // True once the last piece is in.
  bool restore(pb::Piece piece);

 private:
  struct Edge {
    TaskIndex child = 0;
    std::uint32_t next = 0;  // The parent's edge before this one, counted from 1.
  };

  // The tasks that one task has added.
  struct Brood {
    TaskIndex first = 0;
    TaskIndex end = 0;
    TaskIndex incomplete = 0;
  };

  std::uint32_t intern(const pb::Policy& policy);
  void accept(TaskIndex adder, Additions::Waiting additions, Time now);
  void count_broods(TaskIndex first);
  void pass_on_success(TaskIndex task);
  void redo(TaskIndex task);
  void set_spec(pb::JobSpec spec);
  void admit(TaskIndex first);
  void enter(TaskIndex task);
  bool leave(TaskIndex task);
  void count_lease(TaskIndex task, int sign);
  Additions::Waiting release(TaskIndex task);
  void set_state(TaskIndex task, pb::State state);
  void set_result(TaskIndex task, pb::Result result);
  void cancel(TaskIndex task, Time now);
  void block_descendants(TaskIndex task);
  void note_end(Time now);
  template <class Visitor>
  void for_each_child(TaskIndex task, Visitor visit) const;

  JobId id_;
  pb::JobSpec spec_;
  Time submitted_{};
  Time ended_at_{};
  std::optional<pb::Cause> stopped_;
  std::uint32_t kept_ = 0;
  TaskTable tasks_;
  TaskStates states_;
  std::map<TaskIndex, ClientId> leases_;
  Additions additions_;
  std::set<std::string> log_nodes_;

  // The rest follows from the above, and is not stored.
  std::vector<Resources> needs_;
  std::uint64_t spec_bytes_ = 0;
  std::uint64_t evidence_bytes_ = 0;          // What results take beyond their usual size.
  std::vector<std::uint32_t> unmet_parents_;  // These three are empty while the job has no edges.
  std::vector<std::uint32_t> last_edge_;
  std::vector<Edge> edges_;
  std::map<TaskIndex, Brood> broods_;  // By adder.
  std::map<std::uint32_t, IdSet> ready_;
  std::set<std::pair<Time, TaskIndex>> backing_off_;
  IdSet finished_;
  std::array<std::uint32_t, pb::State_ARRAYSIZE> counts_{};
  int exclusive_leases_ = 0;
  std::int64_t leased_cores_ = 0;
  Outlook outlook_;
};

}  // namespace taskbag::bag
