#pragma once

#include <list>
#include <optional>
#include <string>

#include "server/context.h"
#include "store/archive.h"
#include "store/logs.h"

namespace taskbag::server {

// Finds a job wherever it is, and moves finished ones out of the bag and into the archive.
// A job that is in both counts as being in the bag.
class Shelf {
 public:
  Shelf(Context& context, store::Logs& logs, store::Archive& archive);

  std::optional<pb::JobSummary> find(JobId id);
  // These throw `unknown_name`. An archived job stays valid only until the loop goes on.
  const bag::Job& job(JobId id);
  pb::JobSummary summary(JobId id);
  pb::Jobs list(const pb::ListJobs& request);

  // Brings an archived job back into the bag.
  void revive(JobId id);
  void forget(JobId id);

  // A job has ended.
  void consider();
  void close();

  std::function<void(const bag::Job&)> before_revival;

 private:
  struct Move {
    pb::JobSummary summary;
    bag::Snapshot pieces;
    std::uint32_t next_chunk = 0;
  };

  std::optional<pb::JobSummary> find_named(const std::string& name);
  void unload(JobId id);
  void tend();
  void forget_due();
  void plan_moves();
  void move_some();

  Context& context_;
  store::Logs& logs_;
  store::Archive& archive_;
  std::deque<Move> moves_;
  std::vector<pb::JobSummary> moved_;
  std::list<bag::Job> loaded_;  // Archived jobs, the last used first.
  net::Timer tend_;
  net::Timer unload_;
};

}  // namespace taskbag::server
