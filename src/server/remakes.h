#pragma once

#include <set>
#include <utility>

#include "server/ledger.h"

namespace taskbag::server {

// Has a file that a sandboxed task found missing or changed made again, within the running job.
class Remakes {
 public:
  // True if the task should go back at no cost, and wait for its inputs.
  bool make_up_for(Ledger& ledger, const bag::Job& job, ClientId worker, const pb::Result& result);

 private:
  // Leases from before a remake. What they find wrong may have been put right since.
  std::set<std::pair<JobId, TaskIndex>> forewarned_;
};

}  // namespace taskbag::server
