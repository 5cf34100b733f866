#include "server/demand.h"

#include <algorithm>

#include "dispatch/wall_time.h"

namespace taskbag::server {

bool is_open_to_all(const bag::Job& job) { return job.spec().owner() == 0 && job.spec().on_worker().empty(); }

pb::Demand demand_of(const bag::Bag& bag, const dispatch::Ranking& ranking) {
  constexpr double most_work = 1e18;
  std::map<std::tuple<bag::Resources, Duration, bool>, pb::Demand::Group> groups;
  for (const JobId id : bag.runnable_jobs()) {
    const bag::Job& job = *bag.job(id);
    if (!is_open_to_all(job)) continue;
    std::uint64_t allowed = job.spec().max_running() == 0 ? UINT64_MAX : job.spec().max_running() - job.leases().size();
    for (const std::uint32_t policy : dispatch::open_policies(job)) {
      const TaskIndex next = job.most_urgent(policy);
      const std::uint64_t tasks = std::min(allowed, job.policy(next).exclusive() ? 1 : job.ready().at(policy).size());
      if (tasks == 0) break;
      allowed -= tasks;
      const Duration time = dispatch::time_needed(ranking, job, next);
      const auto runtime = static_cast<double>(dispatch::expected_runtime(ranking, job, next).count());
      pb::Demand::Group& group = groups[{job.needs(policy), time, runtime > 0}];
      if (group.tasks() == 0) *group.mutable_needs() = job.needs(policy).to_list();
      group.set_time_needed(time.count());
      group.set_tasks(group.tasks() + tasks);
      const double work = static_cast<double>(group.work()) + (runtime * static_cast<double>(tasks));
      group.set_work(static_cast<std::int64_t>(std::min(work, most_work)));
    }
  }
  pb::Demand demand;
  for (auto& [kind, group] : groups) *demand.add_groups() = std::move(group);
  return demand;
}

}  // namespace taskbag::server
