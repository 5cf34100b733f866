#include "workflow/declared_edges.h"

#include <algorithm>

#include "workflow/spelling.h"

namespace taskbag::workflow {

TaskIds::TaskIds(const Graph& graph, std::string file, std::string_view noun)
    : graph_(&graph), file_(std::move(file)), noun_(noun) {
  indexes_.reserve(graph.tasks.size());
  for (TaskIndex task = 0; task < graph.tasks.size() && !repeated_; ++task) {
    if (!indexes_.try_emplace(graph.tasks[task].id, task).second) repeated_ = task;
  }
}

void TaskIds::check() const {
  if (!repeated_) return;
  const Task& task = graph_->tasks[*repeated_];
  refuse(Place{file_, task.line}, R"(the id "{}" is repeated from line {}. Give each {} its own.)", task.id,
         graph_->tasks[indexes_.at(task.id)].line, noun_);
}

TaskIndex TaskIds::find(std::string_view id, std::size_t line, const Task* referrer) const {
  if (const auto found = indexes_.find(id); found != indexes_.end()) return found->second;
  std::vector<std::string> ids(graph_->tasks.size());
  std::ranges::transform(graph_->tasks, ids.begin(), &Task::id);
  refuse(Place{file_, line}, R"(no {} has the id "{}"{}. {})", noun_, id,
         referrer == nullptr ? "" : fmt::format(R"(, which "{}" refers to)", referrer->id), suggest(id, ids));
}

void DeclaredEdges::add(Role role, std::string_view id, std::size_t line) {
  references_.push_back({static_cast<std::uint32_t>(id.size()), static_cast<std::uint32_t>(line), role});
  ids_ += id;
}

bool DeclaredEdges::are_all_in(const TaskIds& ids) const {
  std::string_view rest = ids_;
  for (const Reference& reference : references_) {
    if (reference.role == Role::known_subject) continue;
    if (!ids.contains(rest.substr(0, reference.value))) return false;
    rest.remove_prefix(reference.value);
  }
  return true;
}

void DeclaredEdges::add_to(Graph& graph, const TaskIds& ids) const {
  std::string_view rest = ids_;
  TaskIndex subject = 0;
  for (const Reference& reference : references_) {
    if (reference.role == Role::known_subject) {
      subject = reference.value;
      continue;
    }
    const TaskIndex task = ids.find(rest.substr(0, reference.value), reference.line,
                                    reference.role == Role::subject ? nullptr : &graph.tasks[subject]);
    rest.remove_prefix(reference.value);
    if (reference.role == Role::subject) {
      subject = task;
    } else {
      graph.edges.push_back(reference.role == Role::parent ? Edge{subject, task} : Edge{task, subject});
    }
  }
}

}  // namespace taskbag::workflow
