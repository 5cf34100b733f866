#include "server/job_service.h"

#include <fmt/core.h>

#include <algorithm>

#include "bag/job_shape.h"
#include "os/hash.h"
#include "os/text.h"
#include "server/lineage.h"
#include "server/proposal.h"
#include "server/webhooks.h"
#include "workflow/http_call.h"

namespace taskbag::server {

namespace {

void expect(bool holds, std::string_view message) {
  if (!holds) throw Error(ErrorCode::bad_input, std::string(message));
}

void check(const pb::JobSpec& spec) {
  check_name("job", spec.name());
  expect(spec.name().find_first_not_of("0123456789") != std::string::npos,
         "A job's name cannot be a number, which stands for the job with that id. Add a letter.");
  expect(!is_delivery(spec.name()), "Names that start with \"webhook:\" are for the bag's own jobs. Choose another.");
  if (spec.has_webhook()) workflow::check_call(spec.webhook());
  expect(spec.ByteSizeLong() <= limits::payload_bytes / 2, "The job's settings and environment are too large.");
  for (const pb::Policy& policy : spec.policies()) {
    for (const pb::Resource& need : policy.needs()) check_name("resource", need.name());
  }
  bag::check_spec(spec);
}

}  // namespace

void JobService::stage(ClientId client, pb::Tasks part) {
  Staged& staged = staged_[client];
  staged.bytes += part.ByteSizeLong() + sizeof part;
  if (staged.bytes > limits::job_bytes) {
    staged.parts.clear();  // The submit will be refused.
  } else {
    staged.parts.push_back(std::move(part));
  }
}

std::uint64_t JobService::hash_staged(ClientId client) const {
  std::uint64_t hash = 0;
  if (const auto staged = staged_.find(client); staged != staged_.end()) {
    for (const pb::Tasks& part : staged->second.parts) hash = os::hash(part.SerializeAsString(), hash);
  }
  return hash;
}

std::uint64_t JobService::submit(const Switchboard::Caller& caller, pb::Submit submit) {
  const bag::Bag& bag = context_.bag();
  Staged staged = std::exchange(staged_[caller.id], {});
  expect(staged.bytes <= limits::job_bytes,
         fmt::format("One submit can have at most {}. Split it.", os::format_size(limits::job_bytes)));
  context_.check_room(staged.bytes);

  const std::uint64_t first_id = number(bag.next_job_id());
  std::uint64_t next_id = first_id;
  std::set<std::uint64_t> grown;
  std::vector<pb::Record> records;
  for (pb::Submit::Job& job : *submit.mutable_jobs()) {
    expect(job.parts() <= staged.parts.size(), "The job is malformed: some of its parts are missing.");
    pb::Record::AddTasks& added = *records.emplace_back().mutable_add_tasks();
    for (std::uint32_t part = 0; part < job.parts(); ++part, staged.parts.pop_front()) {
      *added.add_parts() = std::move(staged.parts.front());
    }
    if (job.has_adder()) {
      expect(submit.jobs_size() == 1, "A task can add only one workflow at a time.");
      check(job.spec());
      records.back() = propose(bag, job, std::move(*added.mutable_parts()));
      continue;
    }
    if (job.grow() == 0) {
      check(job.spec());
      bag::TaskTable().check(job.spec(), added.parts(), workflow::check_call_of);
      added.set_job(next_id++);
      *added.mutable_spec() = std::move(*job.mutable_spec());
      continue;
    }
    const bag::Job* host = bag.job(JobId{job.grow()});
    expect(host != nullptr && !host->ended() && !host->stopped() && grown.insert(job.grow()).second,
           "Tasks can be added only to a job that is still going.");
    host->tasks().check(host->spec(), added.parts(), workflow::check_call_of);
    added.set_job(job.grow());
  }
  for (pb::Record& record : records) {
    roster_.expect_owner(ClientId{record.add_tasks().spec().owner()}, caller.pid);
    context_.ledger.record(std::move(record));
  }
  return first_id;
}

void JobService::cancel(const pb::Cancel& cancel) {
  const JobId id{cancel.job()};
  if (shelf_.summary(id).ended() == 0) workers_.stop(shelf_.job(id), cancel.drain(), pb::NO_CAUSE);
}

std::uint64_t JobService::retry(const Switchboard::Caller& caller, const pb::Retry& retry) {
  const JobId id{retry.job()};
  const pb::JobSummary summary = shelf_.summary(id);
  const std::uint32_t count =
      summary.total() - summary.counts(pb::OK) - summary.counts(pb::WAITING) - summary.counts(pb::RUNNING);
  if (count == 0 && summary.ended() != 0) return 0;
  shelf_.revive(id);
  const bag::Job& job = shelf_.job(id);
  // A `run` that is still going keeps its job.
  const std::uint64_t owner = !job.ended() && job.spec().owner() != 0 ? job.spec().owner() : retry.owner();
  roster_.expect_owner(ClientId{owner}, caller.pid);
  pb::Record record;
  pb::Record::Reopen& reopen = *record.mutable_reopen();
  reopen.set_job(number(id));
  bag::append(*reopen.mutable_ranges(), job.finished_tasks());
  reopen.set_restart(true);
  reopen.set_owner(owner);
  const std::set<TaskIndex> redo = job.ended() ? writers_of_spoiled_files(job) : std::set<TaskIndex>();
  reopen.mutable_redo()->Add(redo.begin(), redo.end());
  queue_webhook_early(context_.ledger, id);
  context_.ledger.record(std::move(record));
  return count + redo.size();
}

void JobService::forget(JobId id) {
  const pb::JobSummary summary = shelf_.summary(id);
  expect(summary.ended() != 0, fmt::format(R"(The job "{0}" has not ended. Stop it first with: taskbag cancel {1})",
                                           summary.name(), summary.id()));
  queue_webhook_early(context_.ledger, id);
  shelf_.forget(id);
}

}  // namespace taskbag::server
