#include "server/webhooks.h"

#include <fmt/core.h>

#include "bag/strings.h"
#include "dispatch/plan_dispatch.h"
#include "view/job_view.h"
#include "workflow/http_call.h"

namespace taskbag::server {

namespace {

constexpr std::string_view prefix = "webhook:";
constexpr std::uint32_t retries = 20;  // With their backoff, about an hour.
constexpr Duration timeout = std::chrono::seconds(20);

bool is_due(const Ledger& ledger, JobId id) {
  const bag::Job* job = ledger.bag().job(id);
  return job != nullptr && job->ended() && job->spec().has_webhook() && !ledger.changes().ended_before.contains(id);
}

pb::Step step_for(const bag::Job& job) {
  const pb::JobSummary summary = job.summary();
  pb::Step step;
  step.set_id("1");
  pb::HttpCall& call = *step.mutable_command()->mutable_http() = job.spec().webhook();
  if (call.method().empty()) call.set_method("POST");
  call.set_body(job_json(summary).line());
  if (!workflow::find_header(call.headers(), "content-type")) call.add_headers("Content-Type: application/json");
  if (!workflow::find_header(call.headers(), "idempotency-key"))
    call.add_headers(fmt::format("Idempotency-Key: {}-{}", summary.id(), summary.ended()));
  return step;
}

pb::JobSpec spec_for(const bag::Bag& bag, const bag::Job& job) {
  pb::JobSpec spec;
  spec.set_name(delivery_name(job.id()));
  spec.set_directory(job.spec().directory());
  *spec.mutable_env() = job.spec().env();
  spec.set_priority(job.spec().priority());
  spec.set_weight(1);
  spec.set_lifetime(job.spec().lifetime());
  spec.set_lost_retries(retries);
  // The run of a plan has no worker of its own, and is about to release those that it has rented.
  if (bag.holder(ClientId{job.spec().owner()}) != nullptr && !dispatch::follows_plan(job))
    spec.set_owner(job.spec().owner());
  bag::Resources needs;
  needs.set(bag::Resources::cores, 1);
  pb::Policy& policy = *spec.add_policies();
  *policy.mutable_needs() = needs.to_list();
  policy.set_retries(retries);
  policy.set_timeout(timeout.count());
  return spec;
}

void queue(Ledger& ledger, JobId id) {
  const bag::Job& job = *ledger.bag().job(id);
  pb::Record record;
  pb::Record::AddTasks& added = *record.mutable_add_tasks();
  added.set_job(number(ledger.bag().next_job_id()));
  *added.mutable_spec() = spec_for(ledger.bag(), job);
  pb::Tasks& part = *added.add_parts();
  part.set_count(1);
  bag::append(*part.mutable_steps(), step_for(job).SerializeAsString());
  ledger.record(std::move(record));
}

}  // namespace

std::string delivery_name(JobId job) { return fmt::format("{}{}", prefix, number(job)); }

bool is_delivery(std::string_view job_name) { return job_name.starts_with(prefix); }

void queue_webhooks(Ledger& ledger) {
  // The set grows meanwhile, by jobs that have no webhook.
  for (const JobId id : ledger.changes().jobs) {
    if (is_due(ledger, id)) queue(ledger, id);
  }
}

void queue_webhook_early(Ledger& ledger, JobId job) {
  if (ledger.changes().jobs.contains(job) && is_due(ledger, job)) queue(ledger, job);
}

}  // namespace taskbag::server
