#include "dispatch/job_dispatch.h"

#include <algorithm>

#include "dispatch/placement.h"

namespace taskbag::dispatch {

namespace {

using bag::Resources;
using Head = bag::Outlook::Head;

// Of the job's next tasks under each policy that may run now, the most urgent one that `accepts`.
template <class Filter>
std::optional<Head> first_candidate(const bag::Job& job, Filter accepts) {
  for (const Head& head : job.outlook().heads()) {
    if (is_open(job, head.policy) && accepts(head)) return head;
  }
  return std::nullopt;
}

}  // namespace

void JobDispatch::offer(ClientId worker) { pool_.add(worker); }

void JobDispatch::withdraw(ClientId worker) {
  pool_.remove(worker);
  claims_.erase(worker);
}

void JobDispatch::observe(const bag::Job& job, ClientId worker, const pb::Result& result) {
  pool_.touch(worker);
  if (result.cause() == pb::ALLOCATION_ENDED) return;  // It says nothing of how long the job's tasks take.
  probation_.observe(job.id(), worker, result);
  ranking_.observe(job, result);
}

std::optional<pb::Record::Reopen> JobDispatch::review(const bag::Job& job) {
  reviewed_.insert(job.id());
  return probation_.review(job, pool_.workers());
}

void JobDispatch::follow(const bag::Bag& bag, std::set<JobId> changed) {
  changed.merge(std::exchange(reviewed_, {}));
  if (std::exchange(is_new_, false)) {
    for (const auto& [id, job] : bag.jobs()) changed.insert(id);
  }
  for (const JobId id : changed) {
    if (bag.job(id) == nullptr || bag.job(id)->ended()) {
      probation_.forget(id);
      wall_time_.forget(id);
    }
    ranking_.update(bag, id, probation_.bars_any(id) || wall_time_.has_barred(id));
  }
  wall_time_.set_time(bag.now());
  pool_.refresh(bag);
  ranking_.set_pool(pool_.shared_cores());
  std::erase_if(claims_, [&](const auto& entry) {
    const bag::Job* job = bag.job(entry.second.job);
    return job == nullptr || !is_open(*job, entry.second.policy) ||
           !admits(*job, job->most_urgent(entry.second.policy), {entry.first, bag.holder(entry.first)});
  });
}

void JobDispatch::assign(const bag::Bag& bag, const std::set<JobId>& changed, const Grant& grant) {
  follow(bag, changed);
  if (bag.runnable_jobs().empty()) return;

  for (bool is_done = false; !is_done;) {
    Line line;
    ranking_.take_turns(
        bag, [&] { return pool_.has_free_core(); }, [&](const bag::Job& job) { return fill(bag, job, line, grant); });
    const std::set<JobId> barred = wall_time_.take_newly_barred();
    for (const JobId id : barred) ranking_.update(bag, id, true);
    is_done = barred.empty();
  }
  if (ranking_.has_quick_jobs()) prefetch_all(bag, grant);
}

// Prefetching would keep a worker's slots from ever being free, so it stops while a slow job wants one. Such a worker
// is not asked again until it reports, or other kinds of slow task wait.
void JobDispatch::prefetch_all(const bag::Bag& bag, const Grant& grant) {
  const std::vector<const bag::Job*> slow = ranking_.slow_jobs(bag);
  if (std::exchange(slow_kinds_, slow.size()) != slow.size()) pool_.show_all();
  pool_.refresh(bag);
  std::vector<ClientId> wanted;
  std::set<ClientId> spare;  // Each turn asks again, and there may be thousands of slow kinds.
  const Pool::Filter is_spare = [&](ClientId id) {
    if (claims_.contains(id)) return false;
    if (spare.contains(id)) return true;
    const auto wants_it = [&](const bag::Job* job) { return wants(*job, {id, bag.holder(id)}); };
    if (std::ranges::none_of(slow, wants_it)) return spare.insert(id).second;
    wanted.push_back(id);
    return false;
  };
  const auto has_room = [&] {
    const bool any = pool_.any_full(is_spare);
    for (const ClientId id : std::exchange(wanted, {})) pool_.hide(id);
    return any;
  };
  ranking_.take_turns(bag, has_room, [&](const bag::Job& job) { return prefetch(bag, job, is_spare, grant); });
  for (const ClientId id : wanted) pool_.hide(id);
}

bool JobDispatch::admits(const bag::Job& job, const Opening& opening) const {
  return may_use(job, opening.id, *opening.worker) && !probation_.bars(job.id(), opening.id);
}

bool JobDispatch::admits(const bag::Job& job, TaskIndex task, const Opening& opening) const {
  return admits(job, opening) && wall_time_.allows(ranking_, job, task, *opening.worker);
}

bool JobDispatch::wants(const bag::Job& job, const Opening& opening) const {
  return admits(job, opening) && first_candidate(job, [&](const Head& head) {
           return opening.worker->resources.covers(job.needs(head.policy)) &&
                  wall_time_.allows(ranking_, job, head.task, *opening.worker);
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

std::optional<ClientId> JobDispatch::find_room(const bag::Bag& bag, const bag::Job& job, TaskIndex task) const {
  const Resources& needs = job.needs(job.tasks().policy(task));
  const auto has_room = [&](ClientId id) {
    const Opening opening{id, bag.holder(id)};
    return admits(job, task, opening) && fits_now(bag, job, needs, opening);
  };
  const std::optional<ClientId> roomiest = pool_.roomiest(job, needs, has_room);
  if (!roomiest) return std::nullopt;
  return locality_.nearest(job, task, *roomiest, [&](ClientId id) { return workers().contains(id) && has_room(id); });
}

bool JobDispatch::fill(const bag::Bag& bag, const bag::Job& job, Line& line, const Grant& grant) {
  std::optional<ClientId> best;
  const std::optional<Head> next = first_candidate(job, [&](const Head& head) {
    best = find_room(bag, job, head.task);
    if (best) return true;
    claim(bag, job, head.policy);
    line.emplace_back(&job, head.policy);
    return false;
  });
  if (!next || !best) return false;
  const std::size_t claims_met =
      std::erase_if(claims_, [&](const auto& entry) { return is_claimed_for(bag, job, next->policy, entry.first); });
  grant(job, next->task, *best);
  // The claim passes down the line. Otherwise this job's next task would renew it, and so on to the job's end.
  if (claims_met > 0) {
    for (const auto& [waiting, its_policy] : line) claim(bag, *waiting, its_policy);
  }
  pool_.touch(*best);
  pool_.refresh(bag);
  return true;
}

bool JobDispatch::is_claimed_for(const bag::Bag& bag, const bag::Job& job, std::uint32_t policy,
                                 ClientId worker) const {
  return claims_.at(worker).needs == job.needs(policy) && admits(job, {worker, bag.holder(worker)});
}

void JobDispatch::claim(const bag::Bag& bag, const bag::Job& job, std::uint32_t policy) {
  if (std::ranges::any_of(claims_, [&](const auto& entry) { return is_claimed_for(bag, job, policy, entry.first); }))
    return;
  const auto worker = pool_.large_enough(job, job.needs(policy), [&](ClientId id) {
    return !claims_.contains(id) && admits(job, job.most_urgent(policy), {id, bag.holder(id)});
  });
  if (worker) claims_[*worker] = {job.id(), policy, job.needs(policy), bag.holder(*worker)->tasks};
}

// A worker with a free core is not considered: there the task lacks something else.
bool JobDispatch::prefetch(const bag::Bag& bag, const bag::Job& job, const Pool::Filter& is_spare, const Grant& grant) {
  const std::optional<Head> next = first_candidate(job, [](const Head&) { return true; });
  if (!next) return false;
  const TaskIndex task = next->task;
  const auto depth = static_cast<double>(ranking_.prefetch_depth(job));
  const auto best = pool_.least_ahead(job, job.needs(next->policy), depth, [&](ClientId id) {
    return is_spare(id) && admits(job, task, {id, bag.holder(id)});
  });
  if (!best) return false;
  grant(job, task, *best);
  pool_.touch(*best);
  pool_.refresh(bag);
  return true;
}

std::vector<ClientId> JobDispatch::hoarders(const bag::Bag& bag) {
  pool_.refresh(bag);
  if (pool_.ahead().empty()) return {};
  const std::vector<const bag::Job*> slow = ranking_.slow_jobs(bag);
  if (slow.empty() && !pool_.has_free_core()) return {};
  std::map<std::pair<JobId, std::uint32_t>, bool> has_room;  // By job and policy.
  const auto could_move = [&](const auto& lease) {
    const bag::Job& job = *bag.job(lease.first);
    if (job.state(lease.second).state != pb::WAITING) return false;
    const std::uint32_t policy = job.tasks().policy(lease.second);
    const auto [known, is_new] = has_room.try_emplace({job.id(), policy});
    if (is_new) known->second = find_room(bag, job, lease.second).has_value();
    return known->second;
  };
  std::vector<ClientId> hoarders;
  for (const ClientId id : pool_.ahead()) {
    const Opening opening{id, bag.holder(id)};
    const auto wants_it = [&](const bag::Job* job) { return wants(*job, opening); };
    if (std::ranges::any_of(slow, wants_it) ||
        (pool_.has_free_core() && std::ranges::any_of(opening.worker->tasks, could_move))) {
      hoarders.push_back(id);
    }
  }
  return hoarders;
}

}  // namespace taskbag::dispatch
