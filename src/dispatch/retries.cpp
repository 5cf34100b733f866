#include "dispatch/retries.h"

#include "bag/backoff.h"
#include "taskbag/limits.h"

namespace taskbag::dispatch {

namespace {

std::int64_t after_backoff(std::uint32_t used, std::uint32_t budget, Time now, Duration least = {}) {
  if (used >= budget) return 0;
  return to_micros(now + std::max(bag::backoff(used), least));
}

// A lost worker says nothing about when the task might succeed, so there is no backoff.
std::int64_t at_once(std::uint32_t used, std::uint32_t budget, Time now) { return used < budget ? to_micros(now) : 0; }

}  // namespace

std::int64_t retry_time(const bag::Job& job, const pb::Result& result, Time now) {
  if (job.stopped()) return 0;
  const pb::JobSpec& spec = job.spec();
  const bag::TaskState& task = job.state(result.task());
  const std::uint32_t retries = job.policy(result.task()).retries();
  switch (result.state()) {
    case pb::FAILED:
      return result.is_final() ? 0 : after_backoff(task.failures, retries, now, Duration(result.retry_after()));
    case pb::TIMED_OUT:
      return after_backoff(task.timeouts, spec.has_timeout_retries() ? spec.timeout_retries() : retries, now);
    case pb::LOST:
      if (result.cause() == pb::ALLOCATION_ENDED) return result.is_final() ? 0 : to_micros(now);
      return at_once(task.losses, spec.has_lost_retries() ? spec.lost_retries() : limits::losses - 1, now);
    default:
      return 0;
  }
}

std::int64_t retry_time(const bag::QueueTask& task, bool lost, Time now) {
  return lost ? at_once(task.losses, limits::losses - 1, now) : after_backoff(task.failures, task.retries, now);
}

}  // namespace taskbag::dispatch
