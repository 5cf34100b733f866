#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bag/answers.h"
#include "bag/id_set.h"
#include "bag/queue_pages.h"
#include "taskbag/ids.h"
#include "taskbag/units.h"

namespace taskbag::bag {

// A named stream of tasks. Each is in exactly one place: ready, delayed, held or dead. A finished one is gone,
// but for its answer.
class Queue {
 public:
  struct Held {
    IdSet ids;
    std::uint64_t bytes = 0;
  };

  explicit Queue(QueueTaskId first_id = 0) : next_id_(first_id) {}

  void put(const pb::Put& put, Time now);
  void lease(const pb::Record::QueueLease& lease);
  void settle(const pb::Record::QueueSettle& settle, Time now);
  void drop_answers(const Numbers& ranges);
  void purge(bool only_dead);
  void requeue();
  void advance(Time now);

  // The ready tasks that are next, by priority and then by age: at most `count`, and no more than it takes to reach
  // `bytes`.
  std::vector<Range> next(std::uint64_t count, std::uint64_t bytes) const;
  // Those of these leases that `holder` has, under the same attempt.
  IdSet current(ClientId holder, const std::vector<Span>& spans) const;
  const Held& held_by(ClientId holder) const;
  IdSet ready_within(Range range) const;
  IdSet held_within(Range range) const;
  // The lowest id from here on that has a task or an answer.
  std::optional<QueueTaskId> first_from(QueueTaskId id) const;

  const QueuePages& tasks() const { return tasks_; }
  const std::map<QueueTaskId, std::string>& dead() const { return dead_; }  // With the last error of each.
  // The dead tasks in an order that only grows, until a purge or a requeue empties it.
  const std::vector<QueueTaskId>& burials() const { return burials_; }
  const Answers& answers() const { return answers_; }
  bool is_empty() const { return tasks_.size() == 0 && answers_.size() == 0; }
  bool has_ready() const { return !ready_.empty(); }
  std::uint64_t ready_count() const { return ready_.size(); }
  std::uint64_t held_count() const;
  std::uint64_t delayed_count() const { return tasks_.size() - ready_count() - held_count() - dead_.size(); }
  QueueTaskId next_id() const { return next_id_; }
  std::optional<Time> next_timer() const;
  std::uint64_t stored_bytes() const;

  void save(const std::string& name, Snapshot& snapshot) const;
  void restore(const pb::Piece::QueueTasks& image) { tasks_.restore(image); }
  void restore(const pb::Piece::Answers& image) { answers_.restore(image); }
  void restore(const pb::Piece::Queue& image);

 private:
  void hold(ClientId holder, Range range);
  void release(ClientId holder, Range range);
  void add_ready(std::int32_t priority, Range range);
  void make_ready(Range range);
  void take_ready(Range range);
  void expire(Range range);
  void bury(QueueTaskId id, const std::string& error);
  std::map<QueueTaskId, std::string> take_dead();

  QueuePages tasks_;
  QueueTaskId next_id_;
  IdSet ready_;
  std::map<std::int32_t, IdSet, std::greater<>> lanes_;  // The same, by priority.
  std::map<Time, IdSet> delayed_;
  std::map<Time, IdSet> expiring_;  // May name tasks that are gone.
  std::map<ClientId, Held> held_;
  std::map<QueueTaskId, std::string> dead_;
  std::vector<QueueTaskId> burials_;
  std::uint64_t error_bytes_ = 0;
  Answers answers_;
};

}  // namespace taskbag::bag
