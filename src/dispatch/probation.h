#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "bag/bag.h"

namespace taskbag::dispatch {

// Tells a broken worker from broken tasks, job by job. A worker that has only failed, while another has succeeded, has
// one of its tasks tried elsewhere. If that succeeds the worker is set aside, and its failures are refunded.
class Probation {
 public:
  void observe(JobId job, ClientId worker, const pb::Result& result);
  // The tasks to reopen now, as a second opinion or as a refund. `workers` are those that take tasks.
  std::optional<pb::Record::Reopen> review(const bag::Job& job, const std::set<ClientId>& workers);
  void forget(JobId job) { jobs_.erase(job); }

  bool bars(JobId job, ClientId worker) const;
  bool bars_any(JobId job) const;
  std::vector<ClientId> set_aside(JobId job) const;
  std::vector<JobId> jobs_in_doubt() const;

 private:
  // A paused worker waits for another's first result, rather than failing the whole job meanwhile.
  enum class Standing : std::uint8_t { working, paused, on_trial, set_aside };

  struct Doubt {
    Standing standing = Standing::working;
    std::uint32_t failures = 0;
    bag::IdSet failed;  // Not yet refunded.
  };

  struct Trials {
    std::set<ClientId> proven;   // They have run a task well.
    std::set<ClientId> cleared;  // What failed on them fails elsewhere too.
    std::map<ClientId, Doubt> doubts;
  };

  std::map<JobId, Trials> jobs_;
};

}  // namespace taskbag::dispatch
