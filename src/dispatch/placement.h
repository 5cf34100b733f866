#pragma once

#include "bag/bag.h"

namespace taskbag::dispatch {

// Whether the job may use this worker at all, whatever its tasks need.
inline bool may_use(const bag::Job& job, ClientId id, const bag::Holder& worker) {
  const pb::JobSpec& spec = job.spec();
  if (worker.profile.plan() != 0) return spec.owner() == worker.profile.plan();
  if (spec.owner() != 0 || worker.profile.is_private()) return spec.owner() == number(id);
  return spec.on_worker().empty() || spec.on_worker() == worker.profile.name();
}

}  // namespace taskbag::dispatch
