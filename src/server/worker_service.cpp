#include "server/worker_service.h"

#include <fmt/core.h>

#include <algorithm>

#include "bag/job_shape.h"
#include "dispatch/retries.h"
#include "os/clock.h"
#include "os/text.h"
#include "server/lineage.h"
#include "server/webhooks.h"
#include "workflow/command.h"
#include "workflow/http_call.h"

namespace taskbag::server {

namespace {

// A report shows only the first few of each cause, and the log has the rest.
constexpr std::uint32_t failures_with_tails = 1000;
constexpr std::size_t largest_orders = 1 * MiB;
constexpr Duration brief_search = std::chrono::microseconds(100);

pb::Attempt attempt_of(const bag::Job& job, TaskIndex task) {
  pb::Attempt attempt;
  attempt.set_job(number(job.id()));
  attempt.set_task(task);
  attempt.set_attempt(job.state(task).attempt);
  return attempt;
}

bool add_context(const bag::Job& job, pb::Orders& orders) {
  if (std::ranges::any_of(orders.jobs(), [&](const auto& known) { return known.job() == number(job.id()); }))
    return false;
  const pb::JobSpec& spec = job.spec();
  pb::JobContext& context = *orders.add_jobs();
  context.set_job(number(job.id()));
  context.set_name(spec.name());
  context.set_directory(spec.directory());
  *context.mutable_env() = spec.env();
  context.set_priority(spec.priority());
  *context.mutable_policies() = spec.policies();
  if (spec.has_sweep()) *context.mutable_sweep() = spec.sweep();
  return true;
}

void keep_reply_within_limits(const bag::Job& job, pb::Result& result) {
  result.set_retry_after(std::clamp<std::int64_t>(result.retry_after(), 0, workflow::call_limits::retry_after.count()));
  const std::size_t bytes = result.reply().body().size();
  if (bytes == 0 || job.stored_bytes() + bytes <= limits::job_bytes) return;
  result.mutable_reply()->clear_body();
  if (result.state() != pb::OK) return;
  result.set_state(pb::FAILED);
  result.set_cause(pb::NO_REPLY);
  result.set_is_final(true);
  result.set_detail("the reply is only in the log: a job can hold at most " + os::format_size(limits::job_bytes));
}

// Any worker may take it from now on.
pb::Record disown(JobId job) {
  pb::Record record;
  record.mutable_reopen()->set_job(number(job));
  record.mutable_reopen()->set_restart(true);
  return record;
}

}  // namespace

pb::Step describe_task(const bag::Job& job, TaskIndex task, bool with_command) {
  pb::Step step;
  if (!job.spec().has_sweep() || job.tasks().adder(task)) {
    step = job.tasks().step(task);
    if (!with_command) step.clear_command();
    return step;
  }
  const std::vector<std::string_view> row = job.tasks().row(task);
  step.set_id(std::to_string(task + 1));
  for (std::size_t column = 0; column < row.size(); ++column) {
    pb::Parameter& parameter = *step.add_params();
    parameter.set_name(job.spec().columns(static_cast<int>(column)));
    parameter.set_value(std::string(row[column]));
  }
  if (with_command) *step.mutable_command() = workflow::expand(job.spec().sweep(), row);
  return step;
}

void WorkerService::offer(ClientId worker) {
  const std::uint64_t plan = context_.bag().holder(worker)->profile.plan();
  if (plan != 0 && context_.bag().holder(ClientId{plan}) == nullptr) draining_.insert(worker);
  if (is_draining(worker)) {
    orders_[worker].mutable_orders()->set_drain(true);
  } else if (plan != 0) {
    plans_.offer(worker);
  } else {
    dispatch_.offer(worker);
  }
  pool_changed_ = true;
}

void WorkerService::withdraw(ClientId worker) {
  dispatch_.withdraw(worker);
  plans_.withdraw(worker);
}

void WorkerService::send_away(ClientId worker) {
  draining_.insert(worker);
  withdraw(worker);
  offer(worker);
}

const bag::Job* WorkerService::job_if_held(ClientId worker, std::uint64_t id, TaskIndex task,
                                           std::uint32_t attempt) const {
  const bag::Holder* holder = context_.bag().holder(worker);
  if (holder == nullptr || !holder->tasks.contains({JobId{id}, task})) return nullptr;
  const bag::Job* job = context_.bag().job(JobId{id});
  return job->state(task).attempt == attempt ? job : nullptr;
}

bool WorkerService::report(ClientId worker, pb::Report& report) {
  if (!store_output(worker, report)) return false;
  if (report.draining()) {
    draining_.insert(worker);
    withdraw(worker);
  }
  pool_changed_ |= revoking_.erase(worker) > 0;
  if (const bag::Holder* holder = context_.bag().holder(worker); holder != nullptr && holder->profile.is_sandboxed()) {
    for (const std::uint64_t hash : report.cached()) locality().gain(worker, hash);
    for (const std::uint64_t hash : report.evicted()) locality().lose(worker, hash);
  }
  std::set<const bag::Job*> jobs;
  for (pb::Report::Event& event : *report.mutable_events()) {
    if (event.has_output()) continue;
    pb::Result& result = event.has_started() ? *event.mutable_started()
                         : event.has_ended() ? *event.mutable_ended()
                                             : *event.mutable_returned();
    const bag::Job* job = job_if_held(worker, event.job(), result.task(), result.attempt());
    if (job == nullptr) continue;
    if (!bag::is_time(result.started())) result.clear_started();
    if (!bag::is_time(result.ended())) result.clear_ended();
    if (event.has_returned() || remakes_.make_up_for(context_.ledger, *job, worker, result)) {
      give_back(*job, result.task());
      continue;
    }
    if (event.has_started()) {
      result.set_state(pb::RUNNING);
    } else {
      const pb::State state = result.state();
      if (state != pb::OK && state != pb::TIMED_OUT && state != pb::LOST) result.set_state(pb::FAILED);
      keep_reply_within_limits(*job, result);
      if (state == pb::LOST) dispatch::blame_allocation(*job, context_.bag().holder(worker)->profile, result);
      // A plan has chosen its machines, and no other would give a second opinion.
      if (!dispatch::follows_plan(*job)) dispatch_.observe(*job, worker, result);
      jobs.insert(job);
    }
    result.set_worker(context_.bag().holder(worker)->profile.name());
    record(*job, std::move(result));
  }
  for (const bag::Job* job : jobs) review(*job);
  return true;
}

bool WorkerService::store_output(ClientId worker, const pb::Report& report) {
  try {
    for (const pb::Report::Event& event : report.events()) {
      const pb::Output& output = event.output();
      if (!event.has_output()) continue;
      const bag::Job* job = job_if_held(worker, event.job(), output.task(), output.attempt());
      if (job == nullptr) continue;
      logged_.insert(JobId{event.job()});
      // What little is left of a full disk is for the journal, unless that is in etcd.
      if (context_.ledger.disk_is_full() && context_.options.node.empty()) context_.check_room(0);
      if (!job->is_logged_on(context_.options.node)) begin_log(job->id());
      logs_.append(job->id(), output);
    }
    // Only now, since a report that is sent again starts with what was stored before.
    if (std::ranges::any_of(report.events(), &pb::Report::Event::has_output)) log_trouble_.clear();
    return true;
  } catch (const Error& error) {
    if (log_trouble_.empty() && context_.options.on_notice) context_.options.on_notice(error.what());
    log_trouble_ = error.what();
    return false;
  }
}

// A file that the bag does not know of was never acknowledged, or is left from a restore that failed.
void WorkerService::begin_log(JobId job) {
  logs_.remove(job);
  pb::Record record;
  record.mutable_logged()->set_job(number(job));
  record.mutable_logged()->set_node(context_.options.node);
  context_.ledger.record(std::move(record));
}

void WorkerService::record(const bag::Job& job, pb::Result result) {
  if (result.state() != pb::RUNNING) dispatch_.touch(job.leases().at(result.task()));
  if (job.failed_count() >= failures_with_tails) result.clear_tail();
  pb::Record record;
  pb::Record::Outcome& outcome = *record.mutable_outcome();
  outcome.set_job(number(job.id()));
  outcome.set_retry_at(dispatch::retry_time(job, result, context_.ledger.now()));
  *outcome.mutable_result() = std::move(result);
  context_.ledger.record(std::move(record));
}

void WorkerService::give_back(const bag::Job& job, TaskIndex task) {
  pb::Result result;
  result.set_task(task);
  record(job, std::move(result));
}

void WorkerService::review(const bag::Job& job) {
  if (auto reopen = dispatch_.review(job)) {
    pb::Record record;
    *record.mutable_reopen() = std::move(*reopen);
    context_.ledger.record(std::move(record));
  }
  const std::uint32_t allowed = job.spec().max_failures();
  if (allowed != 0 && job.failed_count() >= allowed && !job.stopped()) stop(job, true, pb::TOO_MANY_FAILURES);
}

void WorkerService::drain(const std::string& name) {
  bool found = false;
  for (const auto& [id, holder] : context_.bag().holders()) {
    if (holder.profile.name() != name || holder.profile.resources().empty() || holder.profile.is_private()) continue;
    found = true;
    send_away(id);
  }
  if (!found) {
    throw Error(ErrorCode::unknown_name,
                fmt::format(R"(There is no worker "{}". List them with: taskbag workers)", name));
  }
}

void WorkerService::stop(const bag::Job& job, bool drain, pb::Cause cause) {
  if (job.ended()) return;
  for (const auto& [task, worker] : job.leases()) {
    pb::Orders& orders = *orders_[worker].mutable_orders();
    if (drain) {
      orders.set_revoke(true);
    } else {
      *orders.add_drop() = attempt_of(job, task);
      dispatch_.touch(worker);
    }
  }
  pb::Record record;
  record.mutable_stop()->set_job(number(job.id()));
  record.mutable_stop()->set_drain(drain);
  record.mutable_stop()->set_cause(cause);
  context_.ledger.record(std::move(record));
}

void WorkerService::reconcile(ClientId worker, const pb::Leases& listed, pb::Leases& outdated) {
  dispatch_.touch(worker);
  auto unlisted = context_.bag().holder(worker)->tasks;
  for (const pb::Attempt& lease : listed.tasks()) {
    const bag::Job* job = job_if_held(worker, lease.job(), lease.task(), lease.attempt());
    if (job == nullptr) {
      *outdated.add_tasks() = lease;
      continue;
    }
    unlisted.erase({job->id(), lease.task()});
    if (job->stopped()) orders_[worker].mutable_orders()->set_revoke(true);
  }
  for (const auto& [job, task] : unlisted) give_back(*context_.bag().job(job), task);
}

void WorkerService::disconnect(ClientId worker) {
  const bag::Holder* holder = context_.bag().holder(worker);
  withdraw(worker);
  if (holder == nullptr || holder->profile.resources().empty()) return;
  locality().forget(worker);
  revoking_.erase(worker);
  orders_.erase(worker);
  pool_changed_ = true;
  // Others may be waiting for this one's verdict on them.
  for (const JobId id : dispatch_.probation().jobs_in_doubt()) {
    if (const bag::Job* job = context_.bag().job(id); job != nullptr && !job->ended()) review(*job);
  }
}

void WorkerService::lapse(ClientId worker) {
  const bag::Holder& holder = *context_.bag().holder(worker);
  if (holder.profile.is_private()) {
    for (const auto& [id, job] : context_.bag().jobs()) {
      if (job.spec().owner() != number(worker) || job.ended()) continue;
      const bool outlives_its_run = is_delivery(job.spec().name()) && !job.stopped();
      outlives_its_run ? context_.ledger.record(disown(id)) : stop(job, true, pb::RUN_ENDED);
    }
    for (const auto& [id, other] : context_.bag().holders()) {
      if (other.profile.plan() == number(worker)) send_away(id);
    }
  }
  for (const auto& [id, task] : std::set(holder.tasks)) {
    const bag::Job& job = *context_.bag().job(id);
    pb::Result result = job.result(task);
    if (result.state() == pb::WAITING) {
      give_back(job, task);
      continue;
    }
    result.set_state(pb::LOST);
    result.set_ended(to_micros(context_.ledger.now()));
    dispatch::blame_allocation(job, holder.profile, result);
    record(job, std::move(result));
  }
  disconnect(worker);
  draining_.erase(worker);
}

void WorkerService::send_orders(const Ledger::Changes& changes) {
  const bag::Bag& bag = context_.bag();
  if (std::exchange(pool_changed_, false) || !changes.jobs.empty()) {
    dispatch_.assign(bag, changes.jobs,
                     [this](const bag::Job& job, TaskIndex task, ClientId worker) { grant(job, task, worker); });
    may_have_hoarders_ = true;
  }
  serve_plans(changes);
  if (may_have_hoarders_ && !next_revocation_.pending()) revoke_hoards();
  flush_orders();
}

void WorkerService::serve_plans(const Ledger::Changes& changes) {
  const Time now = context_.ledger.now();
  const auto next =
      plans_.assign(context_.bag(), now, changes.jobs, changes.reopened,
                    [this](const bag::Job& job, TaskIndex task, ClientId worker) { grant(job, task, worker); });
  if (next) next_planned_start_.within(*next - now);
}

// This may visit every worker, so in a large pool it is kept to a tenth of the server's time.
void WorkerService::revoke_hoards() {
  may_have_hoarders_ = false;
  const Duration start = os::uptime();
  for (const ClientId worker : dispatch_.hoarders(context_.bag())) {
    if (revoking_.insert(worker).second) orders_[worker].mutable_orders()->set_revoke(true);
  }
  if (const Duration took = os::uptime() - start; took > brief_search) next_revocation_.after(9 * took);
}

void WorkerService::grant(const bag::Job& job, TaskIndex task, ClientId worker) {
  pb::Record record;
  record.mutable_lease()->set_job(number(job.id()));
  record.mutable_lease()->set_holder(number(worker));
  record.mutable_lease()->add_tasks(task);
  context_.ledger.record(std::move(record));

  pb::Reply& reply = orders_[worker];
  const bool is_new_job = add_context(job, *reply.mutable_orders());
  pb::Step step = describe_task(job, task, true);
  pb::Assignment& assignment = *reply.mutable_orders()->add_start();
  *assignment.mutable_attempt() = attempt_of(job, task);
  assignment.set_task_id(std::move(*step.mutable_id()));
  *assignment.mutable_command() = std::move(*step.mutable_command());
  assignment.set_policy(job.tasks().policy(task));
  expect_inputs(job, task, assignment);
  orders_bytes_ += assignment.ByteSizeLong() + (is_new_job ? reply.orders().jobs().rbegin()->ByteSizeLong() : 0);
  if (orders_bytes_ > largest_orders) flush_orders();
}

void WorkerService::flush_orders() {
  for (const auto& [worker, orders] : std::exchange(orders_, {})) context_.switchboard.send(worker, orders);
  orders_bytes_ = 0;
}

}  // namespace taskbag::server
