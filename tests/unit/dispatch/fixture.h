#pragma once

#include <gmock/gmock.h>

#include "dispatch/job_dispatch.h"
#include "dispatch/retries.h"

namespace taskbag::dispatch {

using namespace std::chrono_literals;

inline bag::Resources::List cores(std::int64_t count) {
  bag::Resources resources;
  resources.set(bag::Resources::cores, count);
  return resources.to_list();
}

// Does for a bag and its dispatchers what a server does.
class Dispatch : public testing::Test {
 protected:
  Dispatch() { pass(1s); }

  void pass(Duration time) {
    pb::Record record;
    record.set_time(to_micros(bag.now() + time));
    bag.apply(record);
  }

  ClientId join(std::int64_t core_count, const char* name = "", bool is_private = false) {
    const ClientId id{bag.holders().size() + 1};
    pb::Record record;
    record.mutable_joined()->set_id(number(id));
    pb::Holder& holder = *record.mutable_joined()->mutable_holder();
    *holder.mutable_resources() = cores(core_count);
    holder.set_name(name);
    holder.set_is_private(is_private);
    bag.apply(record);
    jobs.offer(id);
    return id;
  }

  JobId submit(std::uint32_t count, std::int64_t cores_each = 1, const std::function<void(pb::JobSpec&)>& adjust = {},
               pb::Tasks tasks = {}) {
    const JobId id = bag.next_job_id();
    pb::Record record;
    record.mutable_add_tasks()->set_job(number(id));
    tasks.set_count(count);
    *record.mutable_add_tasks()->add_parts() = std::move(tasks);
    pb::JobSpec& spec = *record.mutable_add_tasks()->mutable_spec();
    *spec.add_policies()->mutable_needs() = cores(cores_each);
    if (adjust) adjust(spec);
    bag.apply(record);
    return id;
  }

  void assign() {
    std::set<JobId> all;
    for (const auto& [id, job] : bag.jobs()) all.insert(id);
    jobs.assign(bag, all, [&](const bag::Job& job, TaskIndex task, ClientId worker) {
      pb::Record record;
      record.mutable_lease()->set_job(number(job.id()));
      record.mutable_lease()->set_holder(number(worker));
      record.mutable_lease()->add_tasks(task);
      bag.apply(record);
    });
  }

  // Ends the worker's first task of this job, and then fills the slots again.
  void end(JobId id, ClientId worker, pb::State state = pb::OK, Duration runtime = 1s) {
    const auto& held = bag.holder(worker)->tasks;
    const auto lease = held.lower_bound({id, 0});
    if (lease == held.end() || lease->first != id) throw std::logic_error("the worker has no task of that job");
    pb::Record record;
    pb::Record::Outcome& outcome = *record.mutable_outcome();
    outcome.set_job(number(id));
    outcome.mutable_result()->set_task(lease->second);
    outcome.mutable_result()->set_state(state);
    outcome.mutable_result()->set_ended(runtime.count());
    outcome.set_retry_at(retry_time(job(id), outcome.result(), bag.now()));
    jobs.observe(job(id), worker, outcome.result());
    bag.apply(record);
    if (const auto reopen = jobs.review(job(id))) {
      *record.mutable_reopen() = *reopen;
      bag.apply(record);
    }
    assign();
  }

  const bag::Job& job(JobId id) const { return *bag.job(id); }
  std::size_t leases(JobId id) const { return job(id).leases().size(); }
  std::size_t load(ClientId worker) const { return bag.holder(worker)->tasks.size(); }

  bag::Bag bag;
  JobDispatch jobs;
};

}  // namespace taskbag::dispatch
