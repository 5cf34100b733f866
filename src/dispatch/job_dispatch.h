#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "bag/bag.h"
#include "dispatch/probation.h"

namespace taskbag::dispatch {

// Decides which task of which job a worker gets next. What it remembers is only advice, and is not journalled.
class JobDispatch {
 public:
  // Must apply the lease to the bag before it returns.
  using Grant = std::function<void(const bag::Job& job, TaskIndex task, ClientId worker)>;

  // An offering worker is a holder in the bag.
  void offer(ClientId worker) { workers_.insert(worker); }
  void withdraw(ClientId worker);
  const std::set<ClientId>& workers() const { return workers_; }

  void observe(JobId job, ClientId worker, const pb::Result& result);
  std::optional<pb::Record::Reopen> review(const bag::Bag& bag, const bag::Job& job);
  void forget(JobId job);
  const Probation& probation() const { return probation_; }

  // Fills free slots: by priority, and then the job with the fewest leases for its weight. Then it prefetches.
  void assign(const bag::Bag& bag, const Grant& grant);
  // The workers that should give back what they prefetched, because it or its slot is wanted elsewhere.
  std::vector<ClientId> hoarders(const bag::Bag& bag) const;

 private:
  // A task that is too large for what is free claims a worker. Smaller tasks still fill the gaps for as long as tasks
  // from before the claim are in its way, so it waits for at most one of them.
  struct Claim {
    JobId job{};
    std::uint32_t policy = 0;
    std::set<std::pair<JobId, TaskIndex>> earlier;
  };

  struct Opening {
    ClientId id{};
    const bag::Holder* worker = nullptr;
  };

  // The jobs and policies that have found no room in this round, the most deserving first.
  using Line = std::vector<std::pair<const bag::Job*, std::uint32_t>>;

  bool admits(const bag::Job& job, const Opening& opening) const;
  bool wants(const bag::Job& job, const Opening& opening) const;
  bool fits_now(const bag::Bag& bag, const bag::Job& job, const bag::Resources& needs, const Opening& opening) const;
  std::int64_t prefetch_depth(const bag::Job& job) const;
  bool fill(const bag::Bag& bag, const bag::Job& job, std::vector<Opening>& openings, Line& line, const Grant& grant);
  bool prefetch(const bag::Job& job, const std::vector<Opening>& openings, const Grant& grant) const;
  void claim(const bag::Job& job, std::uint32_t policy, const std::vector<Opening>& openings);
  std::vector<const bag::Job*> slow_jobs(const bag::Bag& bag) const;

  std::set<ClientId> workers_;
  std::map<ClientId, Claim> claims_;
  std::map<JobId, Duration> runtimes_;
  Probation probation_;
};

}  // namespace taskbag::dispatch
