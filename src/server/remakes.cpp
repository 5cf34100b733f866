#include "server/remakes.h"

#include <algorithm>

#include "server/lineage.h"

namespace taskbag::server {

namespace {

constexpr std::uint16_t most_remakes = 3;

}  // namespace

bool Remakes::make_up_for(Ledger& ledger, const bag::Job& job, ClientId worker, const pb::Result& result) {
  if (result.state() != pb::FAILED || result.has_exit() || job.stopped()) return false;
  if (result.cause() != pb::MISSING_INPUT && result.cause() != pb::CHANGED_INPUT) return false;
  if (!ledger.bag().holder(worker)->profile.is_sandboxed()) return false;
  const auto is_redone = [&](TaskIndex parent) { return job.state(parent).state != pb::OK; };
  if (forewarned_.erase({job.id(), result.task()}) > 0 ||
      std::ranges::any_of(job.tasks().parents(result.task()), is_redone)) {
    return true;
  }
  const std::set<TaskIndex> writers = writers_of_spoiled_inputs(job, result);
  // One that has added tasks would add them twice.
  const auto can_run_again = [&](TaskIndex writer) {
    return job.state(writer).remakes < most_remakes && job.result(writer).added() == 0;
  };
  if (writers.empty() || !std::ranges::all_of(writers, can_run_again)) return false;
  std::erase_if(forewarned_, [&](const auto& lease) {
    const bag::Job* its_job = ledger.bag().job(lease.first);
    return its_job == nullptr || !its_job->leases().contains(lease.second);
  });
  for (const auto& [task, holder] : job.leases()) {
    if (task != result.task()) forewarned_.emplace(job.id(), task);
  }
  pb::Record record;
  record.mutable_reopen()->set_job(number(job.id()));
  record.mutable_reopen()->mutable_redo()->Add(writers.begin(), writers.end());
  ledger.record(std::move(record));
  return true;
}

}  // namespace taskbag::server
