#include "server/proposal.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "bag/strings.h"
#include "dispatch/plan_dispatch.h"
#include "server/worker_service.h"
#include "workflow/http_call.h"
#include "workflow/part_writer.h"
#include "workflow/refusal.h"

namespace taskbag::server {

namespace {

using workflow::refuse;

template <class Visitor>
void for_each_step(const pb::Tasks& part, Visitor visit) {
  bag::StringReader reader(part.steps());
  pb::Step step;
  for (std::uint32_t task = 0; task < part.count(); ++task) {
    const std::string_view bytes = reader.next();
    step.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
    visit(step);
  }
}

// With no server, no other worker will ever come.
void check_fit(const bag::Bag& bag, const bag::Job& job, const pb::JobSpec& spec) {
  if (dispatch::follows_plan(job)) return;
  const bag::Holder* owner = bag.holder(ClientId{job.spec().owner()});
  for (const pb::Policy& policy : spec.policies()) {
    const bag::Resources needs(policy.needs());
    if (owner == nullptr || owner->resources.covers(needs)) continue;
    refuse("A task needs {}, but this run has only {}. Ask for less, or offer more with -j or --provide.",
           needs.describe(), owner->resources.describe());
  }
}

void give_ids(const bag::Job& job, pb::Record::Propose& proposal) {
  const std::string prefix = describe_task(job, proposal.task(), false).id() + "/";
  const bag::Additions::Waiting& earlier = job.additions().of(proposal.task());
  std::set<std::string> taken;
  const auto claim = [&](const std::string& name) {
    if (taken.empty()) {
      for (const pb::Tasks& part : earlier.parts)
        for_each_step(part, [&](const pb::Step& step) { taken.insert(step.id()); });
    }
    const bool is_number = name.find_first_not_of("0123456789") >= std::min(name.find('/'), name.size());
    if (is_number || !taken.insert(prefix + name).second)
      refuse(R"(The id "{}{}" is taken. Set these tasks apart with a --name that is a new word.)", prefix, name);
    return name;
  };
  TaskIndex count = earlier.count;
  for (pb::Tasks& part : *proposal.mutable_parts()) {
    pb::Strings steps;
    for_each_step(part, [&](pb::Step& step) {
      ++count;
      step.set_id(prefix + (step.id().empty() ? std::to_string(count) : claim(step.id())));
      if (step.id().size() > limits::added_id_bytes)
        refuse("An added task's id can have at most {} bytes. Nest the tasks less deeply.", limits::added_id_bytes);
      if (step.command().directory().empty()) step.mutable_command()->set_directory(job.spec().directory());
      bag::append(steps, step.SerializeAsString());
    });
    *part.mutable_steps() = std::move(steps);
    part.clear_kept();
    if (part.ByteSizeLong() > workflow::PartWriter::task_bytes)
      refuse("The tasks' ids are too long. Add fewer at a time.");
  }
}

}  // namespace

pb::Record propose(const bag::Bag& bag, const pb::Submit::Job& request,
                   google::protobuf::RepeatedPtrField<pb::Tasks> parts) {
  const pb::Attempt& adder = request.adder();
  const bag::Job* job = bag.job(JobId{adder.job()});
  if (job == nullptr || !job->leases().contains(adder.task()) || job->state(adder.task()).attempt != adder.attempt()) {
    throw Error(
        ErrorCode::conflict,
        fmt::format("Attempt {} of this task is outdated, so nothing was added. Only a running attempt can add tasks.",
                    adder.attempt()));
  }
  if (request.spec().has_sweep()) refuse("The job is malformed: added tasks must be steps.");
  bag::TaskTable().check(request.spec(), parts, workflow::check_call_of);
  check_fit(bag, *job, request.spec());
  if (job->spec().ByteSizeLong() + request.spec().ByteSizeLong() > limits::payload_bytes / 2)
    refuse("The job's tasks differ too much in their needs, retries and timeouts. Round them.");

  pb::Record record;
  pb::Record::Propose& proposal = *record.mutable_propose();
  proposal.set_job(adder.job());
  proposal.set_task(adder.task());
  *proposal.mutable_policies() = request.spec().policies();
  *proposal.mutable_parts() = std::move(parts);
  give_ids(*job, proposal);
  std::uint64_t tasks = job->tasks().size() + job->additions().count();
  for (const pb::Tasks& part : proposal.parts()) tasks += part.count();
  workflow::check_job_size(
      static_cast<double>(tasks),
      static_cast<double>(job->tasks().bytes() + job->additions().bytes() + proposal.ByteSizeLong()));
  return record;
}

}  // namespace taskbag::server
