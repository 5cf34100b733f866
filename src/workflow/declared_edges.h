#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "workflow/graph.h"

namespace taskbag::workflow {

// Finds tasks by id. The graph's tasks must stay in place while it lives. `noun` is the format's word for a task.
class TaskIds {
 public:
  TaskIds(const Graph& graph, std::string file, std::string_view noun);

  bool are_unique() const { return !repeated_; }
  // Refuses a repeated id.
  void check() const;
  bool contains(std::string_view id) const { return indexes_.contains(id); }
  // Refuses an unknown id. `referrer` is the task that names it, if one does.
  TaskIndex find(std::string_view id, std::size_t line, const Task* referrer = nullptr) const;

 private:
  const Graph* graph_;
  std::string file_;
  std::string_view noun_;
  boost::unordered_flat_map<std::string_view, TaskIndex> indexes_;
  std::optional<TaskIndex> repeated_;
};

// Edges as a file states them, which may be before the tasks that they name.
class DeclaredEdges {
 public:
  // Says whose parents and children come next.
  void start(std::string_view id, std::size_t line) { add(Role::subject, id, line); }
  void start(TaskIndex task) { references_.push_back({.value = task, .role = Role::known_subject}); }
  void add_parent(std::string_view id, std::size_t line) { add(Role::parent, id, line); }
  void add_child(std::string_view id, std::size_t line) { add(Role::child, id, line); }

  bool are_all_in(const TaskIds& ids) const;
  void add_to(Graph& graph, const TaskIds& ids) const;

 private:
  enum class Role : std::uint8_t { known_subject, subject, parent, child };
  struct Reference {
    std::uint32_t value = 0;  // The length of its id, or the index of a known subject.
    std::uint32_t line = 0;
    Role role = Role::subject;
  };

  void add(Role role, std::string_view id, std::size_t line);

  std::deque<Reference> references_;
  std::string ids_;  // End to end.
};

}  // namespace taskbag::workflow
