#pragma once

#include <map>
#include <set>
#include <string>

#include "dispatch/job_dispatch.h"
#include "dispatch/plan_dispatch.h"
#include "server/context.h"
#include "server/remakes.h"
#include "store/logs.h"

namespace taskbag::server {

// The step of a workflow, or the same for a sweep's row. The command is left out unless it is asked for.
pb::Step describe_task(const bag::Job& job, TaskIndex task, bool with_command);

// Sends the tasks of jobs to workers, and takes their reports.
class WorkerService {
 public:
  WorkerService(Context& context, store::Logs& logs)
      : context_(context),
        logs_(logs),
        dispatch_(context.options.sharing),
        next_revocation_(context.loop, context.wake),
        next_planned_start_(context.loop, context.wake) {}

  void offer(ClientId worker);
  // False if there is no room for its output yet.
  bool report(ClientId worker, pb::Report& report);
  void drain(const std::string& name);
  void stop(const bag::Job& job, bool drain, pb::Cause cause);

  // Takes back the leases that a rejoining holder did not list, and notes those that it lists in vain.
  void reconcile(ClientId worker, const pb::Leases& listed, pb::Leases& outdated);
  void disconnect(ClientId worker);
  void lapse(ClientId worker);

  void send_orders(const Ledger::Changes& changes);
  // The jobs that had output since the last call.
  std::set<JobId> take_logged() { return std::exchange(logged_, {}); }

  const dispatch::JobDispatch& dispatch() const { return dispatch_; }
  bool is_draining(ClientId worker) const { return draining_.contains(worker); }
  // Why output cannot be stored at present, if it cannot.
  const std::string& log_trouble() const { return log_trouble_; }

  const bag::Job* job_if_held(ClientId worker, std::uint64_t id, TaskIndex task, std::uint32_t attempt) const;
  dispatch::Locality& locality() { return dispatch_.locality(); }

 private:
  void begin_log(JobId job);
  bool store_output(ClientId worker, const pb::Report& report);
  void record(const bag::Job& job, pb::Result result);
  void give_back(const bag::Job& job, TaskIndex task);
  void review(const bag::Job& job);
  void grant(const bag::Job& job, TaskIndex task, ClientId worker);
  void revoke_hoards();
  void withdraw(ClientId worker);
  void send_away(ClientId worker);
  void serve_plans(const Ledger::Changes& changes);
  void flush_orders();

  Context& context_;
  store::Logs& logs_;
  dispatch::JobDispatch dispatch_;
  Remakes remakes_;
  std::map<ClientId, pb::Reply> orders_;
  std::size_t orders_bytes_ = 0;
  std::set<ClientId> draining_;
  std::set<ClientId> revoking_;  // Asked, and not heard from since.
  std::set<JobId> logged_;
  std::string log_trouble_;
  bool pool_changed_ = false;
  bool may_have_hoarders_ = false;
  net::Timer next_revocation_;  // It is not looked into while this is pending.
  dispatch::PlanDispatch plans_;
  net::Timer next_planned_start_;
};

}  // namespace taskbag::server
