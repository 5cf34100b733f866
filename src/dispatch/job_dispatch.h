#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "bag/bag.h"
#include "dispatch/locality.h"
#include "dispatch/pool.h"
#include "dispatch/probation.h"
#include "dispatch/ranking.h"
#include "dispatch/wall_time.h"

namespace taskbag::dispatch {

// Decides which task of which job a worker gets next. What it remembers is only advice, and is not journalled.
class JobDispatch {
 public:
  // Must apply the lease to the bag before it returns.
  using Grant = std::function<void(const bag::Job& job, TaskIndex task, ClientId worker)>;

  explicit JobDispatch(Sharing sharing = Sharing::fair) : ranking_(sharing) {}

  // An offering worker is a holder in the bag.
  void offer(ClientId worker);
  void withdraw(ClientId worker);
  const std::set<ClientId>& workers() const { return pool_.workers(); }
  // Must be told whenever a worker's leases or resources change, except by a grant or with a result that is observed.
  void touch(ClientId worker) { pool_.touch(worker); }

  void observe(const bag::Job& job, ClientId worker, const pb::Result& result);
  std::optional<pb::Record::Reopen> review(const bag::Job& job);
  const Probation& probation() const { return probation_; }

  const Ranking& ranking() const { return ranking_; }
  Locality& locality() { return locality_; }

  // Fills free slots, and then prefetches. `changed` are the jobs that records have touched since the last call.
  void assign(const bag::Bag& bag, const std::set<JobId>& changed, const Grant& grant);
  // The workers that should give back what they prefetched, because it or its slot is wanted elsewhere.
  std::vector<ClientId> hoarders(const bag::Bag& bag);

 private:
  // A task that is too large for what is free claims a worker. Smaller tasks still fill the gaps for as long as tasks
  // from before the claim are in its way, so it waits for at most one of them.
  struct Claim {
    JobId job{};
    std::uint32_t policy = 0;
    bag::Resources needs;  // Any task with these may meet it.
    std::set<std::pair<JobId, TaskIndex>> earlier;
  };

  struct Opening {
    ClientId id{};
    const bag::Holder* worker = nullptr;
  };

  // The jobs and policies that have found no room in this round, the most deserving first.
  using Line = std::vector<std::pair<const bag::Job*, std::uint32_t>>;

  bool admits(const bag::Job& job, const Opening& opening) const;
  bool admits(const bag::Job& job, TaskIndex task, const Opening& opening) const;
  bool wants(const bag::Job& job, const Opening& opening) const;
  bool fits_now(const bag::Bag& bag, const bag::Job& job, const bag::Resources& needs, const Opening& opening) const;
  // The worker that should start this task now.
  std::optional<ClientId> find_room(const bag::Bag& bag, const bag::Job& job, TaskIndex task) const;
  void follow(const bag::Bag& bag, std::set<JobId> changed);
  bool is_claimed_for(const bag::Bag& bag, const bag::Job& job, std::uint32_t policy, ClientId worker) const;
  bool fill(const bag::Bag& bag, const bag::Job& job, Line& line, const Grant& grant);
  void prefetch_all(const bag::Bag& bag, const Grant& grant);
  bool prefetch(const bag::Bag& bag, const bag::Job& job, const Pool::Filter& is_spare, const Grant& grant);
  void claim(const bag::Bag& bag, const bag::Job& job, std::uint32_t policy);

  Pool pool_;
  std::map<ClientId, Claim> claims_;
  std::set<JobId> reviewed_;
  bool is_new_ = true;
  std::size_t slow_kinds_ = 0;  // At the last prefetch.
  Ranking ranking_;
  Probation probation_;
  WallTime wall_time_;
  Locality locality_;
};

}  // namespace taskbag::dispatch
