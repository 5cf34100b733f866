#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "bag/snapshot.h"
#include "taskbag/ids.h"
#include "taskbag/units.h"

namespace taskbag::bag {

constexpr bool is_final(pb::State state) { return state != pb::WAITING && state != pb::RUNNING; }

struct TaskState {
  pb::State state = pb::WAITING;  // A leased task is still waiting, until its worker says that it has started.
  std::uint32_t attempt = 0;
  std::uint16_t failures = 0;
  std::uint16_t timeouts = 0;
  std::uint16_t losses = 0;
  std::uint8_t remakes = 0;    // How often it was redone while its job ran.
  std::uint8_t evictions = 0;  // How many allocations have ended under it.
  Time retry_at{};
  std::string result;  // An encoded pb::Result, which takes a third of the room.
};

// What has happened to each task of a job. Tasks to which nothing has happened yet take no room.
class TaskStates {
 public:
  const TaskState& operator[](TaskIndex task) const;
  TaskState& change(TaskIndex task);

  void save(JobId job, Snapshot& snapshot) const;
  void restore(pb::Piece::TaskStates image);

 private:
  using Page = std::vector<TaskState>;
  std::vector<std::shared_ptr<Page>> pages_;
};

}  // namespace taskbag::bag
