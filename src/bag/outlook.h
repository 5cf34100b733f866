#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include "bag/id_set.h"
#include "bag/task_table.h"

namespace taskbag::bag {

// What lies ahead of a job by its estimates: how much work, and which ready tasks begin the longest paths.
// It all follows from the job. One with neither estimates nor edges takes no room here for its tasks.
class Outlook {
 public:
  // The most urgent of a policy's ready tasks.
  struct Head {
    double path = 0;
    TaskIndex task = 0;
    std::uint32_t policy = 0;

    bool operator<(const Head& other) const { return std::tie(other.path, task) < std::tie(path, other.task); }
  };

  // Takes in the table's tasks from `first` on. The paths from earlier tasks are not made longer by them.
  void add(const TaskTable& tasks, TaskIndex first);
  // `cores` is negative when the task leaves that group.
  void count_open(TaskIndex task, std::int64_t cores) { open_work_ += static_cast<double>(cores) * estimate(task); }
  void count_leased(TaskIndex task, std::int64_t cores) { leased_work_ += static_cast<double>(cores) * estimate(task); }

  void enter(std::uint32_t policy, TaskIndex task);
  // After a task has left `ready`.
  void trim(std::uint32_t policy, const IdSet& ready);
  void clear_ready();
  std::optional<TaskIndex> most_urgent(std::uint32_t policy) const;
  // The most urgent first. A job may have a policy for each task, so whoever decides often looks only at the first few.
  const std::set<Head>& heads() const { return heads_; }

  // Without them, all times are zero and a path is as long as it has tasks.
  bool has_estimates() const { return !estimates_.empty(); }
  // In seconds, or in cores times seconds.
  double estimate(TaskIndex task) const { return has_estimates() ? estimates_[task] : 0; }
  double path_from(TaskIndex task) const { return task < paths_.size() ? paths_[task] : 1; }
  double open_work() const { return std::max(open_work_, 0.0); }
  double leased_work() const { return std::max(leased_work_, 0.0); }

 private:
  bool is_less_urgent(TaskIndex a, TaskIndex b) const;
  void set_head(std::uint32_t policy, std::optional<TaskIndex> task);
  void add_estimates(const TaskTable& tasks, TaskIndex first);

  std::vector<float> estimates_;
  std::vector<float> paths_;
  // A heap for each policy. Its top is ready, but a task further down may have been leased.
  std::map<std::uint32_t, std::vector<TaskIndex>> ready_;
  std::set<Head> heads_;
  std::map<std::uint32_t, Head> heads_by_policy_;
  double estimated_ = 0;
  double open_work_ = 0;
  double leased_work_ = 0;
};

}  // namespace taskbag::bag
