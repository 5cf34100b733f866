#include "dispatch/pace.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace taskbag::dispatch {

namespace {

// A worker is sent about this much work ahead, which hides the journal's flush behind short tasks.
constexpr double prefetch_horizon = 0.05;
constexpr double deepest_prefetch = 64;
constexpr std::ptrdiff_t heads_looked_at = 64;

// A schedule takes at least the larger of its longest path and its work for each core, and at most their sum.
double time_for(double path, double work) {
  const double sum = (path * std::sqrt(path)) + (work * std::sqrt(work));
  return std::cbrt(sum * sum);
}

double longest_ready_path(const bag::Job& job) {
  return job.outlook().heads().empty() ? 0 : job.outlook().heads().begin()->path;
}

}  // namespace

void Pace::advance(const bag::Job& job, double now) {
  count_time(now);
  cores_ = prefetch_depth(job) == 0 ? job.leased_cores() : 0;
  if (job.outlook().has_estimates()) longest_path_ = std::max(longest_path_, longest_ready_path(job));
}

double Pace::observe(const bag::Job& job, const pb::Result& result) {
  const double seconds = std::max(to_seconds(from_micros(result.ended()) - from_micros(result.started())), 1e-6);
  const auto cores = static_cast<double>(job.cores(result.task()));
  runtime_ = std::lerp(runtime_.value_or(seconds), seconds, 0.25);
  if (result.state() == pb::OK) {
    estimated_ += cores * job.outlook().estimate(result.task());
    measured_ += cores * seconds;
    ++attempts_;
  }
  spent_ += cores * seconds;
  const double used = cores_ == 0 ? cores * seconds : 0;
  used_ += used;
  return used;
}

std::int64_t Pace::prefetch_depth(const bag::Job& job) const {
  // A worker could start a prefetched task just after the job should have stopped.
  if (!runtime_ || job.spec().expires_at() != 0 || job.spec().max_failures() != 0) return 0;
  // The tasks that come next may be known to be longer than the last ones were.
  double seconds = *runtime_;
  for (const bag::Outlook::Head& head : job.outlook().heads() | std::views::take(heads_looked_at)) {
    if (estimated_ > 0) seconds = std::max(seconds, job.outlook().estimate(head.task) * measured_ / estimated_);
  }
  return static_cast<std::int64_t>(std::min(prefetch_horizon / seconds, deepest_prefetch));
}

// Real time over estimated time. The estimates get the benefit of the doubt, for a little work. But running
// tasks count as soon as they overrun, or a false estimate would take every slot before its first task had ended.
double Pace::correction(const bag::Job& job) const {
  const double doubt = std::clamp(job.outlook().open_work() / 100, 1e-3, 600.0);
  const double begun = estimated_ + job.outlook().leased_work();
  return std::max((measured_ + doubt) / (estimated_ + doubt), begun > 0 ? used_ / begun : 0);
}

double Pace::work_left(const bag::Job& job, double scale) const {
  const bag::Outlook& outlook = job.outlook();
  const double under_way = std::max((scale * outlook.leased_work()) - std::max(used_ - spent_, 0.0), 0.0);
  return under_way + (scale * std::max(outlook.open_work() - outlook.leased_work(), 0.0));
}

Pace::Times Pace::alone(const bag::Job& job, double cores) const {
  const double scale = correction(job);
  const double left = work_left(job, scale);
  return {.whole = time_for(scale * longest_path_, (used_ + left) / cores),
          .rest = time_for(scale * longest_ready_path(job), left / cores)};
}

std::optional<double> Pace::time_left(const bag::Job& job, double cores, Time now) const {
  constexpr std::ptrdiff_t leases_looked_at = 256;
  const bool has_estimates = job.outlook().has_estimates();
  if (!has_estimates && attempts_ == 0) return std::nullopt;
  const double usual = has_estimates ? 0 : measured_ / static_cast<double>(attempts_);
  const auto cores_each = static_cast<double>(job.needs(0)[bag::Resources::cores]);
  const double per_path = has_estimates ? correction(job) : usual / cores_each;
  double path = per_path * longest_ready_path(job);
  for (const auto& [task, worker] : job.leases() | std::views::take(leases_looked_at)) {
    const bool is_running = job.state(task).state == pb::RUNNING;
    const double elapsed = is_running ? to_seconds(now - from_micros(job.result(task).started())) : 0;
    const double own = per_path * (has_estimates ? job.outlook().estimate(task) : 1);
    path = std::max(path, (per_path * job.outlook().path_from(task)) - std::clamp(elapsed, 0.0, own));
  }
  if (has_estimates) return std::max(path, work_left(job, per_path) / cores);
  const auto open = static_cast<double>(job.tasks().size() - job.finished_tasks().size());
  return std::max(path, usual * (open - (job.count(pb::RUNNING) / 2.0)) / cores);
}

}  // namespace taskbag::dispatch
