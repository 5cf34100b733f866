#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "bag/snapshot.h"
#include "taskbag/ids.h"

namespace taskbag::bag {

// What a job's tasks are, as submitted. It only grows.
class TaskTable {
 public:
  // Throws `bad_input` unless `parts` can follow this table's tasks, in a job with this spec, and form no cycle.
  // `check_step` sees each step.
  void check(const pb::JobSpec& spec, const google::protobuf::RepeatedPtrField<pb::Tasks>& parts,
             const std::function<void(const pb::Step&)>& check_step = {}) const;
  void add(pb::Tasks tasks);

  TaskIndex size() const { return size_; }
  std::uint64_t bytes() const { return bytes_; }
  bool has_edges() const { return has_edges_; }

  std::uint32_t policy(TaskIndex task) const;
  std::optional<float> estimate(TaskIndex task) const;
  // Under a plan: its machine, from 1, and its start. Otherwise both are 0.
  std::pair<std::uint32_t, std::uint64_t> planned(TaskIndex task) const;
  std::optional<TaskIndex> adder(TaskIndex task) const;
  std::span<const TaskIndex> parents(TaskIndex task) const;
  std::vector<std::string_view> row(TaskIndex task) const;  // Of a sweep.
  pb::Step step(TaskIndex task) const;                      // Of a workflow, or an added task.

  void save(JobId job, Snapshot& snapshot) const;

 private:
  struct Part {
    TaskIndex first = 0;
    pb::Tasks tasks;
    std::size_t width = 0;  // Strings per task.
    std::vector<std::uint32_t> string_offsets;
    std::vector<std::uint32_t> parent_offsets;

    const pb::Strings& strings() const { return tasks.has_steps() ? tasks.steps() : tasks.cells(); }
  };

  const Part& part_of(TaskIndex task) const;

  std::vector<std::shared_ptr<const Part>> parts_;
  TaskIndex size_ = 0;
  std::uint64_t bytes_ = 0;
  bool has_edges_ = false;
};

}  // namespace taskbag::bag
