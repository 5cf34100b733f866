#include "dispatch/job_dispatch.h"

#include <algorithm>
#include <queue>
#include <tuple>

#include "dispatch/placement.h"

namespace taskbag::dispatch {

namespace {

using bag::Resources;

// A worker is sent about this much work ahead, which hides the journal's flush behind short tasks.
constexpr Duration prefetch_horizon = std::chrono::milliseconds(50);
constexpr std::int64_t deepest_prefetch = 64;

std::int64_t free_cores(const bag::Holder& worker) {
  return worker.resources[Resources::cores] - worker.used[Resources::cores];
}

// The job's next task under each policy that may run now, in input order.
std::vector<std::pair<TaskIndex, std::uint32_t>> candidates(const bag::Job& job) {
  std::vector<std::pair<TaskIndex, std::uint32_t>> tasks;
  if (job.spec().max_running() != 0 && job.leases().size() >= job.spec().max_running()) return tasks;
  for (const auto& [policy, ready] : job.ready()) {
    if (job.exclusive_leased() && job.spec().policies(static_cast<int>(policy)).exclusive()) continue;
    tasks.emplace_back(static_cast<TaskIndex>(ready.front()), policy);
  }
  std::ranges::sort(tasks);
  return tasks;
}

// Offers a turn to the most deserving job, again and again, until each has declined one.
template <class Turn>
void take_turns(const bag::Bag& bag, Turn turn) {
  using Rank = std::tuple<std::int64_t, double, JobId>;
  const auto rank = [](const bag::Job& job) {
    const double weight = job.spec().weight() > 0 ? job.spec().weight() : 1;
    return Rank(-std::int64_t{job.spec().priority()}, static_cast<double>(job.leases().size()) / weight, job.id());
  };
  std::vector<Rank> ranks;
  for (const JobId id : bag.runnable_jobs()) ranks.push_back(rank(*bag.job(id)));
  std::priority_queue line(std::greater<>(), std::move(ranks));
  while (!line.empty()) {
    const bag::Job& job = *bag.job(std::get<JobId>(line.top()));
    line.pop();
    if (turn(job)) line.push(rank(job));
  }
}

}  // namespace

void JobDispatch::withdraw(ClientId worker) {
  workers_.erase(worker);
  claims_.erase(worker);
}

void JobDispatch::observe(JobId job, ClientId worker, const pb::Result& result) {
  probation_.observe(job, worker, result);
  const Duration runtime(
      std::clamp<std::int64_t>(result.ended() - result.started(), 1, prefetch_horizon.count() * 100));
  Duration& average = runtimes_.try_emplace(job, runtime).first->second;
  average += (runtime - average) / 4;
}

std::optional<pb::Record::Reopen> JobDispatch::review(const bag::Bag& bag, const bag::Job& job) {
  return probation_.review(bag, job, workers_);
}

void JobDispatch::forget(JobId job) {
  runtimes_.erase(job);
  probation_.forget(job);
}

void JobDispatch::assign(const bag::Bag& bag, const Grant& grant) {
  std::erase_if(claims_, [&](const auto& entry) {
    const bag::Job* job = bag.job(entry.second.job);
    return job == nullptr || !admits(*job, {entry.first, bag.holder(entry.first)}) ||
           std::ranges::none_of(candidates(*job), [&](const auto& task) { return task.second == entry.second.policy; });
  });
  if (bag.runnable_jobs().empty()) return;

  std::vector<Opening> openings;
  for (const ClientId id : workers_) {
    if (free_cores(*bag.holder(id)) > 0) openings.push_back({id, bag.holder(id)});
  }
  Line line;
  if (!openings.empty()) take_turns(bag, [&](const bag::Job& job) { return fill(bag, job, openings, line, grant); });

  // Prefetching would keep a worker's slots from ever being free, so it stops while a slow job wants one.
  const std::vector<const bag::Job*> slow = slow_jobs(bag);
  if (slow.size() == bag.runnable_jobs().size()) return;
  openings.clear();
  for (const ClientId id : workers_) {
    const Opening opening{id, bag.holder(id)};
    const auto wants_it = [&](const bag::Job* job) { return wants(*job, opening); };
    if (!claims_.contains(id) && std::ranges::none_of(slow, wants_it)) openings.push_back(opening);
  }
  if (!openings.empty()) take_turns(bag, [&](const bag::Job& job) { return prefetch(job, openings, grant); });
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
  const Resources& claimed = claimant.needs(claim->second.policy);
  if (&claimed == &needs || job.spec().priority() > claimant.spec().priority()) return free.covers(needs);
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
  if (openings.empty()) return false;
  for (const auto& [task, policy] : candidates(job)) {
    auto best = openings.end();
    for (auto opening = openings.begin(); opening != openings.end(); ++opening) {
      if (best != openings.end() && free_cores(*opening->worker) <= free_cores(*best->worker)) continue;
      if (admits(job, *opening) && fits_now(bag, job, job.needs(policy), *opening)) best = opening;
    }
    if (best == openings.end()) {
      claim(job, policy, openings);
      line.emplace_back(&job, policy);
      continue;
    }
    const std::size_t claims_met = std::erase_if(claims_, [&, policy = policy](const auto& entry) {
      return entry.second.job == job.id() && entry.second.policy == policy;
    });
    grant(job, task, best->id);
    // The claim passes down the line. Otherwise this job's next task would renew it, and so on to the job's end.
    if (claims_met > 0) {
      for (const auto& [waiting, its_policy] : line) claim(*waiting, its_policy, openings);
    }
    if (free_cores(*best->worker) <= 0) openings.erase(best);
    return true;
  }
  return false;
}

void JobDispatch::claim(const bag::Job& job, std::uint32_t policy, const std::vector<Opening>& openings) {
  const auto is_ours = [&](const auto& entry) { return entry.second.job == job.id() && entry.second.policy == policy; };
  if (std::ranges::any_of(claims_, is_ours)) return;
  const auto opening = std::ranges::find_if(openings, [&](const Opening& other) {
    return !claims_.contains(other.id) && admits(job, other) && other.worker->resources.covers(job.needs(policy));
  });
  if (opening != openings.end()) claims_[opening->id] = {job.id(), policy, opening->worker->tasks};
}

// How many tasks may wait behind each slot.
std::int64_t JobDispatch::prefetch_depth(const bag::Job& job) const {
  const pb::JobSpec& spec = job.spec();
  // A worker could start a prefetched task just after the job should have stopped.
  if (spec.expires_at() != 0 || spec.max_failures() != 0) return 0;
  const auto runtime = runtimes_.find(job.id());
  return runtime == runtimes_.end() ? 0 : std::min(prefetch_horizon / runtime->second, deepest_prefetch);
}

std::vector<const bag::Job*> JobDispatch::slow_jobs(const bag::Bag& bag) const {
  std::vector<const bag::Job*> slow;
  for (const JobId id : bag.runnable_jobs()) {
    if (prefetch_depth(*bag.job(id)) == 0) slow.push_back(bag.job(id));
  }
  return slow;
}

bool JobDispatch::prefetch(const bag::Job& job, const std::vector<Opening>& openings, const Grant& grant) const {
  const auto tasks = candidates(job);
  if (tasks.empty()) return false;
  const auto [task, policy] = tasks.front();
  const Opening* best = nullptr;
  auto least = static_cast<double>(prefetch_depth(job));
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

std::vector<ClientId> JobDispatch::hoarders(const bag::Bag& bag) const {
  std::vector<Opening> idle;
  std::vector<Opening> ahead;
  for (const ClientId id : workers_) {
    const Opening opening{id, bag.holder(id)};
    if (free_cores(*opening.worker) != 0) (free_cores(*opening.worker) > 0 ? idle : ahead).push_back(opening);
  }
  if (ahead.empty()) return {};
  const std::vector<const bag::Job*> slow = slow_jobs(bag);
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
