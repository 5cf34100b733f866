#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "proto/wire.pb.h"

namespace taskbag::gateway {

// Tasks whose ids are alike, and that are about as deep in their graph.
struct Stage {
  std::string name;  // Empty if their ids are only numbers, or too varied.
  std::uint32_t first_level = 0;
  std::uint32_t last_level = 0;
  std::array<std::uint32_t, pb::State_ARRAYSIZE> counts{};
  std::set<std::size_t> parents;  // Other stages, of lower levels.
};

// Groups the first tasks of a job into a bounded number of stages. Parents beyond those tasks are ignored.
class Stages {
 public:
  // In the order of the job.
  void add(const pb::ResultPage::Row& row);
  std::uint32_t tasks() const { return static_cast<std::uint32_t>(tasks_.size()); }
  std::size_t edges() const { return parents_.size(); }

  // After the last add(): does a few milliseconds of the grouping, and returns true once all is done.
  bool work();
  const std::vector<Stage>& result() const { return stages_; }
  // The length of the longest chain of parents.
  std::uint32_t level(std::uint32_t task) const { return tasks_[task].level; }
  std::span<const std::uint32_t> parents(std::uint32_t task) const;

 private:
  struct Task {
    std::uint32_t parents_end = 0;
    std::uint32_t level = 0;
    std::uint16_t group = 0;  // Its name's index at first, and then its stage's.
    std::uint8_t state = 0;
    bool is_seen = false;
  };
  struct Visit {
    std::uint32_t task = 0;
    std::uint32_t next_parent = 0;
  };
  enum class Pass { levels, groups, edges, done };

  void step_down();
  void join_stage(Task& task);
  std::size_t link_stages(std::uint32_t task);

  std::vector<Task> tasks_;
  std::vector<std::uint32_t> parents_;
  std::vector<std::string> names_{""};
  std::map<std::string, std::uint16_t, std::less<>> name_indexes_{{"", 0}};
  Pass pass_ = Pass::levels;
  std::uint32_t next_ = 0;
  std::vector<Visit> path_;
  std::uint32_t deepest_ = 0;
  std::map<std::uint32_t, std::map<std::uint16_t, std::uint16_t>> columns_;  // Stages by first level and name.
  std::vector<Stage> stages_;
};

}  // namespace taskbag::gateway
