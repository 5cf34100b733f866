#pragma once

#include <map>

#include "server/context.h"
#include "server/roster.h"
#include "server/shelf.h"
#include "server/worker_service.h"

namespace taskbag::server {

// The requests that make and change jobs.
class JobService {
 public:
  JobService(Context& context, Shelf& shelf, WorkerService& workers, Roster& roster)
      : context_(context), shelf_(shelf), workers_(workers), roster_(roster) {}

  // Staged parts are only in memory, so a client that dies before its submit leaves nothing behind.
  void stage(ClientId client, pb::Tasks part);
  void unstage(ClientId client) { staged_.erase(client); }
  std::uint64_t hash_staged(ClientId client) const;
  std::uint64_t submit(const Switchboard::Caller& caller, pb::Submit submit);

  void cancel(const pb::Cancel& cancel);
  std::uint64_t retry(const Switchboard::Caller& caller, const pb::Retry& retry);
  void forget(JobId id);

 private:
  struct Staged {
    std::deque<pb::Tasks> parts;
    std::uint64_t bytes = 0;
  };

  Context& context_;
  Shelf& shelf_;
  WorkerService& workers_;
  Roster& roster_;
  std::map<ClientId, Staged> staged_;
};

}  // namespace taskbag::server
