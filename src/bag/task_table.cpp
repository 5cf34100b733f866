#include "bag/task_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "bag/invariant.h"
#include "bag/job_shape.h"
#include "bag/strings.h"
#include "taskbag/error.h"
#include "taskbag/limits.h"

namespace taskbag::bag {

namespace {

using Parts = google::protobuf::RepeatedPtrField<pb::Tasks>;

// Peels off the new tasks, from `first` up to `end`, that nothing depends on. What is left is in a cycle.
void check_edges(const Parts& parts, TaskIndex first, TaskIndex end) {
  if (std::ranges::all_of(parts, [](const pb::Tasks& part) { return part.parents().empty(); })) return;
  std::vector<std::span<const TaskIndex>> parents;
  std::vector<std::uint32_t> children(end - first);
  for (const pb::Tasks& part : parts) {
    const TaskIndex* next = part.parents().data();
    for (const std::uint32_t count : part.parent_counts()) next += parents.emplace_back(next, count).size();
    if (part.parent_counts().empty()) parents.resize(parents.size() + part.count());
    for (const TaskIndex parent : part.parents()) {
      expect_of_job(parent < end, "an edge leads to an unknown task");
      if (parent >= first) ++children[parent - first];
    }
  }
  std::vector<TaskIndex> peeled;
  for (TaskIndex task = 0; task < children.size(); ++task) {
    if (children[task] == 0) peeled.push_back(task);
  }
  for (std::size_t next = 0; next < peeled.size(); ++next) {
    for (const TaskIndex parent : parents[peeled[next]]) {
      if (parent >= first && --children[parent - first] == 0) peeled.push_back(parent - first);
    }
  }
  expect_of_job(peeled.size() == children.size(), "its tasks depend on each other in a cycle");
}

}  // namespace

void TaskTable::check(const pb::JobSpec& spec, const Parts& parts,
                      const std::function<void(const pb::Step&)>& check_step) const {
  std::uint64_t end = size_;
  PartNeeds needs;
  for (const pb::Tasks& part : parts) {
    const std::uint64_t first = std::exchange(end, end + part.count());
    if (end > limits::job_tasks) {
      throw Error(ErrorCode::bad_input, fmt::format("A job can have at most {} tasks. Split it.", limits::job_tasks));
    }
    expect_of_job(!part.has_added_by(), "only a running task can add tasks");
    check_columns(part, check_step);
    needs.add(part);
    for (const pb::Result& kept : part.kept()) {
      expect_of_job(kept.task() >= first && kept.task() < end && kept.state() == pb::OK && is_time(kept.started()) &&
                        is_time(kept.ended()),
                    "a kept result does not fit");
    }
  }
  needs.check(spec);
  check_edges(parts, size_, static_cast<TaskIndex>(end));
}

void TaskTable::add(pb::Tasks tasks) {
  if (tasks.count() == 0) return;
  Part part{.first = size_, .tasks = std::move(tasks)};
  const std::uint32_t count = part.tasks.count();
  part.width = static_cast<std::size_t>(part.strings().sizes_size()) / count;
  part.string_offsets.resize(count);
  const std::uint32_t* sizes = part.strings().sizes().data();
  for (std::uint32_t task = 1; task < count; ++task, sizes += part.width) {
    part.string_offsets[task] = std::accumulate(sizes, sizes + part.width, part.string_offsets[task - 1]);
  }
  const auto& counts = part.tasks.parent_counts();
  std::exclusive_scan(counts.begin(), counts.end(), std::back_inserter(part.parent_offsets), 0U);
  size_ += count;
  has_edges_ |= !part.tasks.parents().empty();
  bytes_ += part.tasks.ByteSizeLong();
  parts_.push_back(std::make_shared<const Part>(std::move(part)));
}

const TaskTable::Part& TaskTable::part_of(TaskIndex task) const {
  require(task < size_, "a job has no such task");
  return **std::prev(std::ranges::upper_bound(parts_, task, {}, [](const auto& part) { return part->first; }));
}

std::uint32_t TaskTable::policy(TaskIndex task) const {
  const Part& part = part_of(task);
  return part.tasks.policies().empty() ? 0 : part.tasks.policies(static_cast<int>(task - part.first));
}

std::optional<float> TaskTable::estimate(TaskIndex task) const {
  const Part& part = part_of(task);
  if (part.tasks.estimates().empty()) return std::nullopt;
  return part.tasks.estimates(static_cast<int>(task - part.first));
}

std::pair<std::uint32_t, std::uint64_t> TaskTable::planned(TaskIndex task) const {
  const Part& part = part_of(task);
  if (part.tasks.machines().empty() || part.tasks.has_added_by()) return {};
  const auto index = static_cast<int>(task - part.first);
  return {part.tasks.machines(index), part.tasks.planned_starts(index)};
}

std::optional<TaskIndex> TaskTable::adder(TaskIndex task) const {
  const pb::Tasks& part = part_of(task).tasks;
  return part.has_added_by() ? std::optional(part.added_by()) : std::nullopt;
}

std::span<const TaskIndex> TaskTable::parents(TaskIndex task) const {
  const Part& part = part_of(task);
  if (part.parent_offsets.empty()) return {};
  const TaskIndex index = task - part.first;
  return {part.tasks.parents().data() + part.parent_offsets[index], part.tasks.parent_counts(static_cast<int>(index))};
}

std::vector<std::string_view> TaskTable::row(TaskIndex task) const {
  const Part& part = part_of(task);
  StringReader reader(part.strings(), (task - part.first) * part.width, part.string_offsets[task - part.first]);
  std::vector<std::string_view> row(part.width);
  for (std::string_view& cell : row) cell = reader.next();
  return row;
}

pb::Step TaskTable::step(TaskIndex task) const {
  const std::string_view bytes = row(task).at(0);
  pb::Step step;
  require(step.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())), "a step cannot be decoded");
  return step;
}

void TaskTable::save(JobId job, Snapshot& snapshot) const {
  for (const auto& part : parts_) {
    snapshot.emplace_back([job, part](pb::Piece& piece) {
      piece.set_job_id(number(job));
      *piece.mutable_job_tasks() = part->tasks;
    });
  }
}

}  // namespace taskbag::bag
