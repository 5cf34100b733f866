#pragma once

#include <vector>

#include "bag/id_set.h"
#include "cli/bag_client.h"

namespace taskbag::cli {

// Keeps up with what the server pushes about some jobs, across connections.
class JobWatch {
 public:
  // With `tasks`, it also learns which of them end, and has news whenever a log grows. Returns with the first news.
  JobWatch(BagClient& bag, const std::vector<std::uint64_t>& jobs, bool tasks);
  ~JobWatch();

  // Runs the loop until there is news, or until wake().
  void wait();
  void wake() { has_news_ = true; }

  const std::vector<pb::JobSummary>& jobs() const { return jobs_; }
  bool all_ended() const;
  // The tasks of the job at `index` that have ended since the last call. One that was reopened can come again.
  bag::IdSet take_ended(std::size_t index) { return std::exchange(tasks_[index].newly_ended, {}); }

 private:
  struct Tasks {
    bag::IdSet ever_ended;
    bag::IdSet newly_ended;
    bool is_catching_up = true;  // The first push on a connection repeats all that have ended.
  };

  void subscribe();
  void receive(const pb::Progress& progress);

  BagClient& bag_;
  const bool wants_tasks_;
  std::vector<pb::JobSummary> jobs_;
  std::vector<Tasks> tasks_;
  std::map<std::uint64_t, std::size_t> indexes_;
  bool has_news_ = false;
};

// Throws `unreachable` if one of the jobs can never end, because there is no server but this very command.
void check_server(BagClient& bag, const std::vector<pb::JobSummary>& jobs);

}  // namespace taskbag::cli
