#pragma once

#include <set>

#include "bag/bag.h"
#include "dispatch/ranking.h"

namespace taskbag::dispatch {

// By its estimate, or else by what its job's tasks have taken. Zero if there is no telling.
Duration expected_runtime(const Ranking& ranking, const bag::Job& job, TaskIndex task);
// What a worker must have left to be given the task: its timeout, or else its expected runtime.
Duration time_needed(const Ranking& ranking, const bag::Job& job, TaskIndex task);

// Keeps tasks from the workers that they would outlast.
class WallTime {
 public:
  void set_time(Time now) { now_ = now; }
  bool allows(const Ranking& ranking, const bag::Job& job, TaskIndex task, const bag::Holder& worker) const {
    return worker.profile.ends_at() == 0 || weigh(ranking, job, task, worker);
  }

  // A job that was turned away cannot stand for others with the same needs, whose tasks may be shorter.
  bool has_barred(JobId job) const { return barred_.contains(job); }
  std::set<JobId> take_newly_barred() { return std::exchange(newly_barred_, {}); }
  void forget(JobId job) { barred_.erase(job); }

 private:
  bool weigh(const Ranking& ranking, const bag::Job& job, TaskIndex task, const bag::Holder& worker) const;

  Time now_{};
  mutable std::set<JobId> barred_;
  mutable std::set<JobId> newly_barred_;
};

// Gives the cause to an attempt that was lost with a worker on an allocation, and says whether another may follow.
void blame_allocation(const bag::Job& job, const pb::Holder& worker, pb::Result& result);

}  // namespace taskbag::dispatch
