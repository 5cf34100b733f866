#include "bag/outlook.h"

#include <algorithm>

namespace taskbag::bag {

// A job has estimates if its first task has. A later task without one is taken to be like the others.
void Outlook::add_estimates(const TaskTable& tasks, TaskIndex first) {
  constexpr float shortest = 0.001F;  // Starting anything takes about this long.
  if (!tasks.estimate(0)) return;
  for (TaskIndex task = first; task < tasks.size(); ++task) {
    const auto usual = static_cast<float>(estimated_ / std::max<TaskIndex>(task, 1));
    estimated_ += estimates_.emplace_back(std::max(tasks.estimate(task).value_or(usual), shortest));
  }
}

void Outlook::add(const TaskTable& tasks, TaskIndex first) {
  const TaskIndex end = tasks.size();
  if (first == end) return;
  add_estimates(tasks, first);
  if (paths_.empty() && !has_estimates() && !tasks.has_edges()) return;

  paths_.resize(end, 0);
  std::vector<std::uint32_t> children(end - first);
  for (TaskIndex task = first; task < end; ++task) {
    for (const TaskIndex parent : tasks.parents(task)) {
      if (parent >= first) ++children[parent - first];
    }
  }
  std::vector<TaskIndex> known;  // Those whose children's paths are all in.
  for (TaskIndex task = first; task < end; ++task) {
    if (children[task - first] == 0) known.push_back(task);
  }
  while (!known.empty()) {
    const TaskIndex task = known.back();
    known.pop_back();
    paths_[task] += has_estimates() ? estimates_[task] : 1;
    for (const TaskIndex parent : tasks.parents(task)) {
      if (parent < first) continue;
      paths_[parent] = std::max(paths_[parent], paths_[task]);
      if (--children[parent - first] == 0) known.push_back(parent);
    }
  }
}

bool Outlook::is_less_urgent(TaskIndex a, TaskIndex b) const {
  return paths_[a] < paths_[b] || (paths_[a] == paths_[b] && a > b);
}

void Outlook::enter(std::uint32_t policy, TaskIndex task) {
  if (paths_.empty()) {
    const auto head = heads_by_policy_.find(policy);
    if (head == heads_by_policy_.end() || task < head->second.task) set_head(policy, task);
    return;
  }
  std::vector<TaskIndex>& heap = ready_[policy];
  heap.push_back(task);
  std::ranges::push_heap(heap, [&](TaskIndex a, TaskIndex b) { return is_less_urgent(a, b); });
  if (heap.front() == task) set_head(policy, task);
}

void Outlook::trim(std::uint32_t policy, const IdSet& ready) {
  if (const auto entry = ready_.find(policy); entry != ready_.end()) {
    std::vector<TaskIndex>& heap = entry->second;
    while (!heap.empty() && !ready.contains(heap.front())) {
      std::ranges::pop_heap(heap, [&](TaskIndex a, TaskIndex b) { return is_less_urgent(a, b); });
      heap.pop_back();
    }
    if (heap.empty()) ready_.erase(entry);
  }
  if (ready.empty()) return set_head(policy, std::nullopt);
  set_head(policy, most_urgent(policy).value_or(static_cast<TaskIndex>(ready.front())));
}

void Outlook::set_head(std::uint32_t policy, std::optional<TaskIndex> task) {
  if (const auto old = heads_by_policy_.extract(policy)) heads_.erase(old.mapped());
  if (task) heads_.insert(heads_by_policy_[policy] = {path_from(*task), *task, policy});
}

void Outlook::clear_ready() {
  ready_.clear();
  heads_.clear();
  heads_by_policy_.clear();
}

std::optional<TaskIndex> Outlook::most_urgent(std::uint32_t policy) const {
  const auto entry = ready_.find(policy);
  return entry == ready_.end() ? std::nullopt : std::optional(entry->second.front());
}

}  // namespace taskbag::bag
