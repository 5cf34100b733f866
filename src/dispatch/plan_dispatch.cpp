#include "dispatch/plan_dispatch.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "dispatch/ranking.h"

namespace taskbag::dispatch {

namespace {

using bag::Resources;

Resources free_on(const bag::Holder& worker) {
  Resources free = worker.resources;
  free -= worker.used;
  return free;
}

bool may_start(const bag::Job& job, TaskIndex task, Time now) {
  const std::uint32_t policy = job.tasks().policy(task);
  return job.runnable(now) && is_open(job, policy) && job.ready().at(policy).contains(task);
}

// The most urgent first. It looks at only so many of a kind, since this is done after every task.
std::vector<std::pair<const bag::Job*, TaskIndex>> ready_among(const bag::Bag& bag,
                                                               const std::map<JobId, bag::IdSet>& tasks) {
  constexpr std::size_t most_of_a_kind = 1024;
  std::vector<std::pair<const bag::Job*, TaskIndex>> ready;
  for (const auto& [id, among] : tasks) {
    for (const auto& [policy, waiting] : bag.job(id)->ready()) {
      const std::size_t most = ready.size() + most_of_a_kind;
      for (const bag::Range run : waiting.ranges()) {
        if (ready.size() == most) break;
        for (const auto [first, end] : among.within(run)) {
          for (std::uint64_t task = first; task < end && ready.size() < most; ++task)
            ready.emplace_back(bag.job(id), task);
        }
      }
    }
  }
  std::ranges::sort(ready, {}, [](const auto& task) {
    return std::tuple(-task.first->outlook().path_from(task.second), task.first->id(), task.second);
  });
  return ready;
}

Time paced(Time origin, std::uint64_t start, double pace) {
  constexpr double longest = 1e16;  // Microseconds that can still be added to a time.
  return origin +
         Duration(static_cast<std::int64_t>(std::clamp(static_cast<double>(start) * 1000 * pace, 0.0, longest)));
}

std::optional<Time> sooner(std::optional<Time> a, std::optional<Time> b) { return a && (!b || *a < *b) ? a : b; }

}  // namespace

std::optional<Time> PlanDispatch::assign(const bag::Bag& bag, Time now, const std::set<JobId>& changed,
                                         const std::set<JobId>& reopened, const Grant& grant) {
  if (std::exchange(is_new_, false)) {
    for (const auto& [id, job] : bag.jobs()) follow(bag, id, false);
  }
  for (const JobId id : changed) follow(bag, id, reopened.contains(id));
  if (runs_.empty()) return std::nullopt;

  for (auto& [plan, run] : runs_) {
    read_notice(bag, plan, run);
    serve_unplaced(bag, now, plan, run, grant);
  }
  std::optional<Time> next;
  for (const ClientId worker : workers_) {
    const auto run = runs_.find(bag.holder(worker)->profile.plan());
    if (run != runs_.end()) next = sooner(next, serve_line(bag, now, run->second, worker, grant));
  }
  return next;
}

void PlanDispatch::follow(const bag::Bag& bag, JobId id, bool is_reopened) {
  const bag::Job* job = bag.job(id);
  if (job == nullptr || job->ended() || !follows_plan(*job)) {
    const auto known = plan_of_.extract(id);
    if (!known) return;
    Run& run = runs_.at(known.mapped());
    run.jobs.erase(id);
    run.unplaced.erase(id);
    if (run.jobs.empty()) runs_.erase(known.mapped());
    return;
  }
  Run& run = runs_[job->spec().plan()];
  if (plan_of_.emplace(id, job->spec().plan()).second) run.origin = from_micros(job->summary().submitted());
  TaskIndex& lined_up = run.jobs[id];
  if (is_reopened) lined_up = 0;
  for (; lined_up < job->tasks().size(); ++lined_up) {
    const TaskIndex task = lined_up;
    if (bag::is_final(job->state(task).state)) continue;
    const auto [machine, start] = job->tasks().planned(task);
    if (machine == 0 || run.notice.given_up.contains(machine)) {
      run.unplaced[id].add(bag::Range::of(task));
    } else {
      run.lines[machine].insert({start, job->tasks().estimate(task).value_or(0), id, task});
    }
  }
}

void PlanDispatch::read_notice(const bag::Bag& bag, std::uint64_t plan, Run& run) {
  const bag::Value* value = bag.value(PlanNotice::key(plan));
  if (value == nullptr || std::exchange(run.notice_version, value->version) == value->version) return;
  run.notice = PlanNotice::decode(value->value).value_or(run.notice);
  for (const std::uint32_t machine : run.notice.given_up) {
    const auto line = run.lines.extract(machine);
    if (!line) continue;
    for (const Turn& turn : line.mapped()) {
      if (run.jobs.contains(turn.job)) run.unplaced[turn.job].add(bag::Range::of(turn.task));
    }
  }
}

// As ordinary dispatch does within a job: the longest path first, to the worker with the most cores free.
void PlanDispatch::serve_unplaced(const bag::Bag& bag, Time now, std::uint64_t plan, const Run& run,
                                  const Grant& grant) const {
  if (run.unplaced.empty()) return;
  std::vector<std::pair<ClientId, Resources>> openings;
  for (const ClientId id : workers_) {
    const bag::Holder& worker = *bag.holder(id);
    if (worker.profile.plan() == plan && free_on(worker)[Resources::cores] > 0)
      openings.emplace_back(id, free_on(worker));
  }
  if (openings.empty()) return;

  for (const auto& [job, task] : ready_among(bag, run.unplaced)) {
    const Resources& needs = job->needs(job->tasks().policy(task));
    const auto best = std::ranges::max_element(openings, {}, [&](const auto& opening) {
      return opening.second.covers(needs) ? opening.second[Resources::cores] : 0;
    });
    if (!best->second.covers(needs) || !may_start(*job, task, now)) continue;
    grant(*job, task, best->first);
    if ((best->second -= needs)[Resources::cores] <= 0) openings.erase(best);
    if (openings.empty()) return;
  }
}

std::optional<Time> PlanDispatch::serve_line(const bag::Bag& bag, Time now, Run& run, ClientId worker,
                                             const Grant& grant) {
  const bag::Holder& holder = *bag.holder(worker);
  const auto found = run.lines.find(holder.profile.machine());
  if (found == run.lines.end()) return std::nullopt;
  std::set<Turn>& line = found->second;
  Resources free = free_on(holder);
  Resources held;  // For tasks that are planned alike. They do not hold each other up, since one may be the parent.
  std::pair<std::uint64_t, float> moment;
  for (auto turn = line.begin(); turn != line.end();) {
    const bag::Job* job = run.jobs.contains(turn->job) ? bag.job(turn->job) : nullptr;
    if (job == nullptr || bag::is_final(job->state(turn->task).state)) {
      turn = line.erase(turn);
      continue;
    }
    const auto [start, runtime, id, task] = *turn++;
    if (std::exchange(moment, {start, runtime}) != std::pair(start, runtime)) free -= std::exchange(held, {});
    if (free[Resources::cores] <= 0) break;
    const Resources& needs = job->needs(job->tasks().policy(task));
    if (job->leases().contains(task)) continue;
    if (const Time due = paced(run.origin, start, run.notice.pace); run.notice.pace > 0 && due > now) return due;
    if (free.covers(needs) && may_start(*job, task, now)) {
      grant(*job, task, worker);
      free -= needs;
    } else {
      held += needs;
    }
  }
  return std::nullopt;
}

}  // namespace taskbag::dispatch
