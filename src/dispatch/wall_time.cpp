#include "dispatch/wall_time.h"

#include <fmt/core.h>

#include <algorithm>

namespace taskbag::dispatch {

namespace {

// A task that has had most of an allocation to itself is given up after this many that ended under it.
constexpr std::uint32_t ends_when_outlasting = 3;
// Any task is, in case it is the task that brings them down.
constexpr std::uint32_t most_ends = 20;

}  // namespace

Duration expected_runtime(const Ranking& ranking, const bag::Job& job, TaskIndex task) {
  constexpr double longest = 1e9;
  const double seconds =
      job.outlook().has_estimates() ? job.outlook().estimate(task) : ranking.runtime(job.id()).value_or(0);
  return std::chrono::ceil<Duration>(std::chrono::duration<double>(std::min(seconds, longest)));
}

Duration time_needed(const Ranking& ranking, const bag::Job& job, TaskIndex task) {
  const std::int64_t timeout = job.policy(task).timeout();
  return timeout > 0 ? Duration(timeout) : expected_runtime(ranking, job, task);
}

bool WallTime::weigh(const Ranking& ranking, const bag::Job& job, TaskIndex task, const bag::Holder& worker) const {
  if (time_needed(ranking, job, task) < from_micros(worker.profile.ends_at()) - now_) return true;
  if (barred_.insert(job.id()).second) newly_barred_.insert(job.id());
  return false;
}

void blame_allocation(const bag::Job& job, const pb::Holder& worker, pb::Result& result) {
  if (worker.allocation().empty() && worker.ends_at() == 0) return result.clear_cause();
  const std::uint32_t ends = job.state(result.task()).evictions + 1U;
  const bool outlasts = result.is_final() && ends >= ends_when_outlasting;
  result.set_cause(pb::ALLOCATION_ENDED);
  result.set_is_final(outlasts || ends >= most_ends);
  result.set_detail(outlasts            ? "it outlasts its allocations: give them more time, or split the task"
                    : result.is_final() ? fmt::format("its allocation ended, as {} did before", most_ends - 1)
                                        : "its allocation ended");
}

}  // namespace taskbag::dispatch
