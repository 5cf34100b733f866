#include "dispatch/job_dispatch.h"

#include <algorithm>

#include "dispatch/placement.h"

namespace taskbag::dispatch {

namespace {

using bag::Resources;

std::int64_t free_cores(const bag::Holder& worker) {
  return worker.resources[Resources::cores] - worker.used[Resources::cores];
}

// The job's next task under each policy that may run now, the most urgent first.
std::vector<std::pair<TaskIndex, std::uint32_t>> candidates(const bag::Job& job) {
  std::vector<std::pair<TaskIndex, std::uint32_t>> tasks;
  for (const std::uint32_t policy : open_policies(job)) tasks.emplace_back(job.most_urgent(policy), policy);
  std::ranges::sort(tasks, {},
                    [&](const auto& task) { return std::pair(-job.outlook().path_from(task.first), task.first); });
  return tasks;
}

}  // namespace

void JobDispatch::offer(ClientId worker) { pool_changed_ |= workers_.insert(worker).second; }

void JobDispatch::withdraw(ClientId worker) {
  pool_changed_ |= workers_.erase(worker) > 0;
  claims_.erase(worker);
}

void JobDispatch::observe(const bag::Job& job, ClientId worker, const pb::Result& result) {
  probation_.observe(job.id(), worker, result);
  ranking_.observe(job, result);
}

std::optional<pb::Record::Reopen> JobDispatch::review(const bag::Bag& bag, const bag::Job& job) {
  reviewed_.insert(job.id());
  return probation_.review(bag, job, workers_);
}

void JobDispatch::follow(const bag::Bag& bag, std::set<JobId> changed) {
  changed.merge(std::exchange(reviewed_, {}));
  if (std::exchange(is_new_, false)) {
    for (const auto& [id, job] : bag.jobs()) changed.insert(id);
  }
  for (const JobId id : changed) {
    if (bag.job(id) == nullptr || bag.job(id)->ended()) probation_.forget(id);
    ranking_.update(bag, id, probation_.bars_any(id));
  }
  if (std::exchange(pool_changed_, false)) {
    std::int64_t cores = 0;
    for (const ClientId id : workers_) {
      if (!bag.holder(id)->profile.is_private()) cores += bag.holder(id)->resources[Resources::cores];
    }
    ranking_.set_pool(cores);
  }
  std::erase_if(claims_, [&](const auto& entry) {
    const bag::Job* job = bag.job(entry.second.job);
    return job == nullptr || !admits(*job, {entry.first, bag.holder(entry.first)}) ||
           std::ranges::count(open_policies(*job), entry.second.policy) == 0;
  });
}

void JobDispatch::assign(const bag::Bag& bag, const std::set<JobId>& changed, const Grant& grant) {
  follow(bag, changed);
  if (bag.runnable_jobs().empty()) return;

  std::vector<Opening> openings;
  for (const ClientId id : workers_) {
    if (free_cores(*bag.holder(id)) > 0) openings.push_back({id, bag.holder(id)});
  }
  const auto has_room = [&] { return !openings.empty(); };
  Line line;
  ranking_.take_turns(bag, has_room, [&](const bag::Job& job) { return fill(bag, job, openings, line, grant); });

  // Prefetching would keep a worker's slots from ever being free, so it stops while a slow job wants one.
  if (!ranking_.has_quick_jobs()) return;
  const std::vector<const bag::Job*> slow = ranking_.slow_jobs(bag);
  openings.clear();
  for (const ClientId id : workers_) {
    const Opening opening{id, bag.holder(id)};
    const auto wants_it = [&](const bag::Job* job) { return wants(*job, opening); };
    if (!claims_.contains(id) && std::ranges::none_of(slow, wants_it)) openings.push_back(opening);
  }
  ranking_.take_turns(bag, has_room, [&](const bag::Job& job) { return prefetch(job, openings, grant); });
}

bool JobDispatch::admits(const bag::Job& job, const Opening& opening) const {
  return may_use(job, opening.id, *opening.worker) && !probation_.bars(job.id(), opening.id);
}

bool JobDispatch::wants(const bag::Job& job, const Opening& opening) const {
  return admits(job, opening) && std::ranges::any_of(candidates(job), [&](const auto& task) {
           return opening.worker->resources.covers(job.needs(task.second));
         });
}

bool JobDispatch::fits_now(const bag::Bag& bag, const bag::Job& job, const Resources& needs,
                           const Opening& opening) const {
  Resources free = opening.worker->resources;
  free -= opening.worker->used;
  const auto claim = claims_.find(opening.id);
  if (claim == claims_.end()) return free.covers(needs);
  const bag::Job& claimant = *bag.job(claim->second.job);
  const Resources& claimed = claim->second.needs;
  if (claimed == needs || job.spec().priority() > claimant.spec().priority()) return free.covers(needs);
  Resources within_reach = opening.worker->resources;
  for (const auto& [id, task] : claim->second.earlier) {
    if (opening.worker->tasks.contains({id, task}))
      within_reach -= bag.job(id)->needs(bag.job(id)->tasks().policy(task));
  }
  if (within_reach.covers(claimed)) free -= claimed;
  return free.covers(needs);
}

bool JobDispatch::fill(const bag::Bag& bag, const bag::Job& job, std::vector<Opening>& openings, Line& line,
                       const Grant& grant) {
  for (const auto& [task, policy] : candidates(job)) {
    auto best = openings.end();
    for (auto opening = openings.begin(); opening != openings.end(); ++opening) {
      if (best != openings.end() && free_cores(*opening->worker) <= free_cores(*best->worker)) continue;
      if (admits(job, *opening) && fits_now(bag, job, job.needs(policy), *opening)) best = opening;
    }
    if (best == openings.end()) {
      claim(bag, job, policy, openings);
      line.emplace_back(&job, policy);
      continue;
    }
    const std::size_t claims_met = std::erase_if(
        claims_, [&, policy = policy](const auto& entry) { return is_claimed_for(bag, job, policy, entry.first); });
    grant(job, task, best->id);
    // The claim passes down the line. Otherwise this job's next task would renew it, and so on to the job's end.
    if (claims_met > 0) {
      for (const auto& [waiting, its_policy] : line) claim(bag, *waiting, its_policy, openings);
    }
    if (free_cores(*best->worker) <= 0) openings.erase(best);
    return true;
  }
  return false;
}

bool JobDispatch::is_claimed_for(const bag::Bag& bag, const bag::Job& job, std::uint32_t policy,
                                 ClientId worker) const {
  return claims_.at(worker).needs == job.needs(policy) && admits(job, {worker, bag.holder(worker)});
}

void JobDispatch::claim(const bag::Bag& bag, const bag::Job& job, std::uint32_t policy,
                        const std::vector<Opening>& openings) {
  if (std::ranges::any_of(claims_, [&](const auto& entry) { return is_claimed_for(bag, job, policy, entry.first); }))
    return;
  const auto opening = std::ranges::find_if(openings, [&](const Opening& other) {
    return !claims_.contains(other.id) && admits(job, other) && other.worker->resources.covers(job.needs(policy));
  });
  if (opening != openings.end()) claims_[opening->id] = {job.id(), policy, job.needs(policy), opening->worker->tasks};
}

bool JobDispatch::prefetch(const bag::Job& job, const std::vector<Opening>& openings, const Grant& grant) const {
  const auto tasks = candidates(job);
  if (tasks.empty()) return false;
  const auto [task, policy] = tasks.front();
  const Opening* best = nullptr;
  auto least = static_cast<double>(ranking_.prefetch_depth(job));
  for (const Opening& opening : openings) {
    const auto cores = static_cast<double>(opening.worker->resources[Resources::cores]);
    const double depth = static_cast<double>(-free_cores(*opening.worker)) / cores;
    if (depth < 0 || depth >= least) continue;  // With a core free, the task lacks something else.
    if (!admits(job, opening) || !opening.worker->resources.covers(job.needs(policy))) continue;
    best = &opening;
    least = depth;
  }
  if (best != nullptr) grant(job, task, best->id);
  return best != nullptr;
}

std::vector<ClientId> JobDispatch::hoarders(const bag::Bag& bag) {
  std::vector<Opening> idle;
  std::vector<Opening> ahead;
  for (const ClientId id : workers_) {
    const Opening opening{id, bag.holder(id)};
    if (free_cores(*opening.worker) != 0) (free_cores(*opening.worker) > 0 ? idle : ahead).push_back(opening);
  }
  if (ahead.empty()) return {};
  const std::vector<const bag::Job*> slow = ranking_.slow_jobs(bag);
  std::vector<ClientId> hoarders;
  for (const Opening& opening : ahead) {
    const auto wants_it = [&](const bag::Job* job) { return wants(*job, opening); };
    const auto could_move = [&](const auto& lease) {
      const bag::Job& job = *bag.job(lease.first);
      if (job.state(lease.second).state != pb::WAITING) return false;
      const Resources& needs = job.needs(job.tasks().policy(lease.second));
      return std::ranges::any_of(idle,
                                 [&](const Opening& to) { return admits(job, to) && fits_now(bag, job, needs, to); });
    };
    if (std::ranges::any_of(slow, wants_it) ||
        (!idle.empty() && std::ranges::any_of(opening.worker->tasks, could_move))) {
      hoarders.push_back(opening.id);
    }
  }
  return hoarders;
}

}  // namespace taskbag::dispatch
