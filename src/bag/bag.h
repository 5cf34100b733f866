#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "bag/job.h"
#include "bag/keys.h"
#include "bag/queue.h"
#include "bag/receipts.h"
#include "bag/resources.h"
#include "bag/snapshot.h"

namespace taskbag::bag {

// One incarnation of a worker or consumer, and the leases that it has.
struct Holder {
  pb::Holder profile;
  Resources resources;
  Resources used;  // By all its leases, so more than it has while it prefetches.
  std::set<std::pair<JobId, TaskIndex>> tasks;
  std::set<std::string> queues;
};

struct Value {
  std::string value;
  std::uint64_t version = 0;
};

// All live state. It changes only through records, so the same records always give the same bag.
class Bag {
 public:
  void apply(pb::Record record);

  Snapshot snapshot() const;
  // Takes a snapshot's pieces in order, into an empty bag.
  void restore(pb::Piece piece);

  // These are null if there is no such thing. A queue exists only while it has tasks or answers.
  const Job* job(JobId id) const { return find(jobs_, id); }
  const Queue* queue(const std::string& name) const { return find(queues_, name); }
  const Holder* holder(ClientId id) const { return find(holders_, id); }
  const Value* value(const std::string& key) const { return find(values_, key); }

  const std::map<JobId, Job>& jobs() const { return jobs_; }
  const std::map<std::string, Queue>& queues() const { return queues_; }
  const std::map<ClientId, Holder>& holders() const { return holders_; }
  const std::map<std::string, Value>& values() const { return values_; }
  const Receipts& receipts() const { return receipts_; }
  const Keys& keys() const { return keys_; }
  const IdSet& forgotten_jobs() const { return forgotten_; }
  const std::set<JobId>& runnable_jobs() const { return runnable_; }
  const std::set<JobId>& ended_jobs() const { return ended_; }

  // It holds nothing that a backup could collide with.
  bool is_new() const { return next_job_ == 1 && queues_.empty() && values_.empty() && keys_.size() == 0; }
  // A backup is half in. A snapshot would leave that out, so none may stand in for the journal meanwhile.
  bool is_restoring() const { return incoming_ != nullptr; }

  Time now() const { return now_; }
  // When a `time` record will next change anything.
  std::optional<Time> next_timer() const;
  const std::set<std::pair<Time, JobId>>& job_timers() const { return job_timers_; }
  const std::set<std::pair<Time, std::string>>& queue_timers() const { return queue_timers_; }
  JobId next_job_id() const { return JobId{next_job_}; }
  // No task of any queue has had this id, or a higher one.
  QueueTaskId next_queue_id() const { return tasks_put_ + 1; }
  // About what a snapshot would take.
  std::uint64_t stored_bytes() const;

 private:
  template <class Map, class Key>
  static const typename Map::mapped_type* find(const Map& map, const Key& key) {
    const auto found = map.find(key);
    return found == map.end() ? nullptr : &found->second;
  }

  // Each runs `change`, and keeps the timers, the indexes and the total size in step with it.
  template <class Change>
  void change_job(JobId id, Change change);
  template <class Change>
  void change_queue(const std::string& name, Change change);
  void index(const Job& job);
  void unindex(const Job& job);

  void advance(Time now);
  void join(const pb::Record::Joined& joined);
  void leave(ClientId id);
  void set_value(const pb::Record::SetValue& record);
  void note_queue_holder(const std::string& name, ClientId id);
  void hold(const Job& job, TaskIndex task);
  void release(const Job& job, TaskIndex task);
  void remove_job(JobId id);
  void restore_job(pb::Piece piece);
  void take_backup(pb::Record::Restore record);

  Time now_{};
  std::uint64_t next_job_ = 1;
  std::uint64_t tasks_put_ = 0;  // A new queue's ids start above this, so a name that comes back never repeats one.
  std::uint64_t value_version_ = 0;
  std::map<JobId, Job> jobs_;
  std::map<std::string, Queue> queues_;
  std::map<ClientId, Holder> holders_;
  std::map<std::string, Value> values_;
  Receipts receipts_;
  Keys keys_;
  IdSet forgotten_;  // So that a node that was away can tell which of its logs to remove.
  std::shared_ptr<Bag> incoming_;

  std::set<JobId> runnable_;
  std::set<JobId> ended_;
  std::map<JobId, Time> job_timer_;
  std::set<std::pair<Time, JobId>> job_timers_;
  std::set<std::pair<Time, std::string>> queue_timers_;
  std::uint64_t stored_bytes_ = 0;
};

}  // namespace taskbag::bag
