#pragma once

#include <map>
#include <set>
#include <string>

#include "server/context.h"
#include "server/shelf.h"
#include "server/worker_service.h"
#include "store/logs.h"

namespace taskbag::server {

// The requests that only look at jobs, and the progress that is pushed to those who watch one.
class JobReader {
 public:
  JobReader(Context& context, Shelf& shelf, store::Logs& logs, const WorkerService& workers);

  pb::Jobs list(const pb::ListJobs& request);
  pb::ResultPage results(const pb::ListResults& request);
  pb::LogPage log(const pb::ReadLog& request);

  void watch(ClientId client, const pb::Watch& watch);
  void disconnect(ClientId client);
  void notify(const Ledger::Changes& changes, const std::set<JobId>& logged);
  // Pushes all that is pending now.
  void flush();

 private:
  struct Watcher {
    bool wants_tasks = false;
    bag::IdSet told_ended;
  };

  void add_notes(pb::JobSummary& summary) const;
  void push(JobId id);

  Context& context_;
  Shelf& shelf_;
  store::Logs& logs_;
  const WorkerService& workers_;
  std::map<JobId, std::map<ClientId, Watcher>> watchers_;
  std::set<JobId> stale_;
  net::Timer pace_;
};

}  // namespace taskbag::server
