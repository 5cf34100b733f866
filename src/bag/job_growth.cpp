// The part of a job that lets its tasks add others.
#include <algorithm>

#include "bag/invariant.h"
#include "bag/job.h"

namespace taskbag::bag {

void Job::propose(pb::Record::Propose record) {
  require(leases_.contains(record.task()), "a task that is not leased has added tasks");
  std::vector<std::uint32_t> policies;
  for (const pb::Policy& policy : record.policies()) policies.push_back(intern(policy));
  const TaskIndex first = additions_.of(record.task()).count;
  for (pb::Tasks& part : *record.mutable_parts()) {
    part.set_added_by(record.task());
    part.mutable_policies()->Resize(static_cast<int>(part.count()), 0);
    for (std::uint32_t& policy : *part.mutable_policies()) policy = policies.at(policy);
    for (TaskIndex& parent : *part.mutable_parents()) parent += first;
    additions_.add(std::move(part));
  }
}

std::uint32_t Job::intern(const pb::Policy& policy) {
  const auto known = std::ranges::find(spec_.policies(), policy.SerializeAsString(), &pb::Policy::SerializeAsString);
  const auto index = static_cast<std::uint32_t>(known - spec_.policies().begin());
  if (index == needs_.size()) {
    *spec_.add_policies() = policy;
    needs_.emplace_back(policy.needs());
    spec_bytes_ = spec_.ByteSizeLong();
  }
  return index;
}

// A task that runs again to remake a file has added its tasks already.
void Job::accept(TaskIndex adder, Additions::Waiting additions, Time now) {
  if (additions.count > 0 && !broods_.contains(adder)) {
    const TaskIndex first = tasks_.size();
    for (pb::Tasks& part : additions.parts) {
      for (TaskIndex& parent : *part.mutable_parents()) parent += first;
      tasks_.add(std::move(part));
    }
    admit(first);
    if (stopped_) stop(true, *stopped_, now);
  }
  if (const auto brood = broods_.find(adder); brood != broods_.end()) {
    pb::Result accepted = result(adder);
    accepted.set_added(brood->second.end - brood->second.first);
    set_result(adder, std::move(accepted));
  }
}

// Backwards, because an added task comes after its adder.
void Job::count_broods(TaskIndex first) {
  for (TaskIndex task = tasks_.size(); task-- > first;) {
    const auto adder = tasks_.adder(task);
    if (!adder) continue;
    Brood& brood = broods_.try_emplace(*adder, Brood{.end = task + 1}).first->second;
    brood.first = task;
    if (!is_complete(task)) ++brood.incomplete;
  }
}

bool Job::is_complete(TaskIndex task) const {
  if (states_[task].state != pb::OK) return false;
  const auto brood = broods_.find(task);
  return brood == broods_.end() || brood->second.incomplete == 0;
}

Range Job::added_by(TaskIndex task) const {
  const auto brood = broods_.find(task);
  return brood == broods_.end() ? Range{0, 0} : Range{brood->second.first, brood->second.end};
}

}  // namespace taskbag::bag
