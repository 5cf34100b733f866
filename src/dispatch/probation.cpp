#include "dispatch/probation.h"

#include <algorithm>
#include <utility>

namespace taskbag::dispatch {

namespace {

// A second opinion runs a task once more than the user allowed, so it takes this many failures and no success.
constexpr std::uint32_t failures_to_doubt = 8;
constexpr std::uint32_t failures_to_doubt_at_the_end = 3;

std::optional<TaskIndex> first_that_failed(const bag::Job& job, const bag::IdSet& tasks) {
  for (const bag::Range range : tasks.ranges()) {
    for (auto task = static_cast<TaskIndex>(range.first); task < range.end; ++task) {
      if (job.state(task).state == pb::FAILED) return task;
    }
  }
  return std::nullopt;
}

}  // namespace

void Probation::observe(JobId job, ClientId worker, const pb::Result& result) {
  const bool ok = result.state() == pb::OK;
  // A call that the other end has refused says nothing about its worker, and must not be made again for a trial.
  if (!ok && (result.state() != pb::FAILED || result.has_reply())) return;
  Trials& trials = jobs_[job];
  if (ok) trials.proven.insert(worker);
  // Only a proven worker's result is a verdict on anybody.
  const bool is_proven = trials.proven.contains(worker);
  for (auto entry = trials.doubts.begin(); is_proven && entry != trials.doubts.end();) {
    auto& [id, doubt] = *entry;
    const bool is_open = doubt.standing != Standing::set_aside;
    const bool is_second_opinion = id != worker && doubt.failed.contains(result.task());
    if (is_open && is_second_opinion && ok && doubt.failures >= failures_to_doubt_at_the_end) {
      doubt.standing = Standing::set_aside;
    }
    const bool is_cleared = is_open && (ok ? id == worker : is_second_opinion);
    if (is_cleared) trials.cleared.insert(id);
    entry = is_cleared ? trials.doubts.erase(entry) : std::next(entry);
  }
  if (ok || (!trials.doubts.contains(worker) && (is_proven || trials.cleared.contains(worker)))) {
    return;
  }
  Doubt& doubt = trials.doubts[worker];
  ++doubt.failures;
  doubt.failed.add(bag::Range::of(result.task()));
}

std::optional<pb::Record::Reopen> Probation::review(const bag::Job& job, const std::set<ClientId>& workers) {
  const auto found = jobs_.find(job.id());
  if (found == jobs_.end() || found->second.doubts.empty() || job.stopped()) return std::nullopt;
  Trials& trials = found->second;
  const bool anyone_proven = std::ranges::any_of(
      trials.proven, [&](ClientId id) { return workers.contains(id) && !trials.doubts.contains(id); });
  const auto is_untried = [&](const auto& lease) {
    return workers.contains(lease.second) && !trials.doubts.contains(lease.second);
  };
  std::optional<bool> anyone_untried;  // Seldom needed.

  bag::IdSet reopened;
  for (auto& [id, doubt] : trials.doubts) {
    if (doubt.standing == Standing::set_aside) {
      reopened.add(std::exchange(doubt.failed, {}));
    } else if (doubt.failures < (job.ended() ? failures_to_doubt_at_the_end : failures_to_doubt) &&
               doubt.standing != Standing::on_trial) {
      continue;
    } else if (!anyone_proven) {
      if (!anyone_untried) anyone_untried = std::ranges::any_of(job.leases(), is_untried);
      doubt.standing = *anyone_untried ? Standing::paused : Standing::working;
    } else if (std::exchange(doubt.standing, Standing::on_trial) != Standing::on_trial) {
      // If there is none, they have retries left, and those give the second opinion.
      if (const auto task = first_that_failed(job, doubt.failed)) reopened.add(bag::Range::of(*task));
    }
  }
  if (reopened.empty()) return std::nullopt;
  pb::Record::Reopen reopen;
  reopen.set_job(number(job.id()));
  bag::append(*reopen.mutable_ranges(), reopened);
  return reopen;
}

bool Probation::bars(JobId job, ClientId worker) const {
  const auto trials = jobs_.find(job);
  if (trials == jobs_.end()) return false;
  const auto doubt = trials->second.doubts.find(worker);
  return doubt != trials->second.doubts.end() && doubt->second.standing != Standing::working;
}

bool Probation::bars_any(JobId job) const {
  const auto trials = jobs_.find(job);
  return trials != jobs_.end() &&
         std::ranges::any_of(trials->second.doubts, [&](const auto& doubt) { return bars(job, doubt.first); });
}

std::vector<ClientId> Probation::set_aside(JobId job) const {
  std::vector<ClientId> workers;
  if (!jobs_.contains(job)) return workers;
  for (const auto& [id, doubt] : jobs_.at(job).doubts) {
    if (doubt.standing == Standing::set_aside) workers.push_back(id);
  }
  return workers;
}

std::vector<JobId> Probation::jobs_in_doubt() const {
  std::vector<JobId> jobs;
  for (const auto& [id, trials] : jobs_) {
    if (!trials.doubts.empty()) jobs.push_back(id);
  }
  return jobs;
}

}  // namespace taskbag::dispatch
