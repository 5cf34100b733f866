#include "gateway/stages.h"

#include <algorithm>
#include <utility>

namespace taskbag::gateway {

namespace {

constexpr std::size_t most_names = 1000;
constexpr std::size_t name_bytes = 100;
constexpr std::uint32_t most_columns = 24;
constexpr std::size_t names_per_column = 6;
constexpr std::size_t steps_per_turn = 100'000;

// "count" of "count[text=harbour]", "mAdd" of "mAdd_ID0000034", and nothing of "ID00007".
std::string_view name_in(std::string_view id) {
  if (const std::size_t values = id.find('['); values != std::string_view::npos) return id.substr(0, values);
  const auto trim = [&](std::string_view marks) { id = id.substr(0, id.find_last_not_of(marks) + 1); };
  trim("0123456789_-./");
  if (id == "ID" || id.ends_with("_ID")) id.remove_suffix(2);
  trim("_");
  return id;
}

}  // namespace

void Stages::add(const pb::ResultPage::Row& row) {
  const std::string_view name = name_in(row.step().id()).substr(0, name_bytes);
  auto known = name_indexes_.find(name);
  if (known == name_indexes_.end() && names_.size() < most_names) {
    known = name_indexes_.emplace(name, names_.size()).first;
    names_.emplace_back(name);
  }
  parents_.insert(parents_.end(), row.parents().begin(), row.parents().end());
  tasks_.push_back({.parents_end = static_cast<std::uint32_t>(parents_.size()),
                    .group = known != name_indexes_.end() ? known->second : std::uint16_t{0},
                    .state = static_cast<std::uint8_t>(row.result().state())});
}

std::span<const std::uint32_t> Stages::parents(std::uint32_t task) const {
  const std::uint32_t begin = task == 0 ? 0 : tasks_[task - 1].parents_end;
  return std::span(parents_).subspan(begin, tasks_[task].parents_end - begin);
}

bool Stages::work() {
  for (std::size_t steps = 0; steps < steps_per_turn && pass_ != Pass::done; ++steps) {
    if (!path_.empty()) {
      step_down();
    } else if (next_ == tasks()) {
      pass_ = static_cast<Pass>(static_cast<int>(pass_) + 1);
      next_ = 0;
    } else if (const std::uint32_t task = next_++; pass_ == Pass::groups) {
      join_stage(tasks_[task]);
    } else if (pass_ == Pass::edges) {
      steps += link_stages(task);
    } else if (!std::exchange(tasks_[task].is_seen, true)) {
      path_.push_back({task});
    }
  }
  return pass_ == Pass::done;
}

// One step of a depth-first search: a parent may come later in the job than its child.
void Stages::step_down() {
  Visit& visit = path_.back();
  Task& task = tasks_[visit.task];
  const std::span<const std::uint32_t> all = parents(visit.task);
  if (visit.next_parent == all.size()) {
    deepest_ = std::max(deepest_, task.level);
    return path_.pop_back();
  }
  const std::uint32_t parent = all[visit.next_parent];
  if (parent < tasks() && !std::exchange(tasks_[parent].is_seen, true)) return path_.push_back({parent});
  if (parent < tasks()) task.level = std::max(task.level, tasks_[parent].level + 1);
  ++visit.next_parent;
}

void Stages::join_stage(Task& task) {
  const std::uint32_t levels = deepest_ / most_columns + 1;
  const std::uint32_t first = task.level / levels * levels;
  auto& column = columns_[first];
  const std::uint16_t name = column.size() < names_per_column || column.contains(task.group) ? task.group : 0;
  const auto [entry, is_new] = column.try_emplace(name, stages_.size());
  if (is_new) stages_.push_back({names_[name], first, std::min(first + levels - 1, deepest_)});
  task.group = entry->second;
  ++stages_[task.group].counts.at(task.state);
}

std::size_t Stages::link_stages(std::uint32_t task) {
  Stage& stage = stages_[tasks_[task].group];
  for (const std::uint32_t parent : parents(task)) {
    if (parent >= tasks()) continue;
    if (const std::size_t other = tasks_[parent].group; stages_[other].first_level < stage.first_level) {
      stage.parents.insert(other);
    }
  }
  return parents(task).size();
}

}  // namespace taskbag::gateway
