#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>

#include "bag/bag.h"
#include "dispatch/plan_notice.h"

namespace taskbag::dispatch {

// A job follows its plan for as long as the run of that plan owns it. A retry makes it an ordinary job.
inline bool follows_plan(const bag::Job& job) {
  return job.spec().plan() != 0 && job.spec().plan() == job.spec().owner();
}

// Gives the machines of a plan their tasks, in the planned order. All that it remembers follows from the bag.
//
// A task overtakes earlier ones of its machine only into the room that they all leave. That cannot deadlock: parents
// are planned before their children, and tasks without a machine are served first, so that nothing is held from them.
class PlanDispatch {
 public:
  // Must apply the lease to the bag before it returns.
  using Grant = std::function<void(const bag::Job& job, TaskIndex task, ClientId worker)>;

  // An offering worker is a holder in the bag, and has a plan.
  void offer(ClientId worker) { workers_.insert(worker); }
  void withdraw(ClientId worker) { workers_.erase(worker); }

  // `changed` are the jobs that records have touched since the last call, and `reopened` those of them in which tasks
  // that had ended wait again. Returns when to call again if nothing changes.
  std::optional<Time> assign(const bag::Bag& bag, Time now, const std::set<JobId>& changed,
                             const std::set<JobId>& reopened, const Grant& grant);

 private:
  struct Turn {
    std::uint64_t start = 0;
    float runtime = 0;  // A task that takes no time comes before one that starts with it, which may be its child.
    JobId job{};
    TaskIndex task = 0;

    auto operator<=>(const Turn&) const = default;
  };

  struct Run {
    Time origin{};
    PlanNotice notice;
    std::uint64_t notice_version = 0;
    std::map<JobId, TaskIndex> jobs;                // With the number of their tasks that have been lined up.
    std::map<std::uint32_t, std::set<Turn>> lines;  // By machine. Tasks leave some time after they end.
    std::map<JobId, bag::IdSet> unplaced;           // Those that any machine may take.
  };

  void follow(const bag::Bag& bag, JobId id, bool is_reopened);
  static void read_notice(const bag::Bag& bag, std::uint64_t plan, Run& run);
  void serve_unplaced(const bag::Bag& bag, Time now, std::uint64_t plan, const Run& run, const Grant& grant) const;
  static std::optional<Time> serve_line(const bag::Bag& bag, Time now, Run& run, ClientId worker, const Grant& grant);

  std::set<ClientId> workers_;
  std::map<std::uint64_t, Run> runs_;
  std::map<JobId, std::uint64_t> plan_of_;
  bool is_new_ = true;
};

}  // namespace taskbag::dispatch
