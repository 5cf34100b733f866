#pragma once

#include <cstdint>

#include "planner/random.h"
#include "planner/timetable.h"

namespace taskbag::planner {

// Random edits of a timetable. They bring together tasks that are close in time, or parents and their children.
class Moves {
 public:
  Moves(Timetable& timetable, Random& random);

  // False if it has changed nothing.
  bool make_one();
  // To be called now and then, as the times drift.
  void refresh() { by_turn_ = timetable_.renumber(); }

 private:
  const Layout::Seat& seat(TaskIndex task) const { return timetable_.task(task).seat; }
  TaskIndex neighbour(TaskIndex task);
  TaskIndex relative(TaskIndex task);
  std::uint32_t other_type(std::uint32_t type);
  bool fits(TaskIndex task, std::uint32_t machine) const;
  void move_towards(TaskIndex task, Layout::Seat wanted);

  bool join(TaskIndex task, TaskIndex other);
  bool swap(TaskIndex task, TaskIndex other);
  bool split(TaskIndex task, bool takes_followers);
  bool merge(TaskIndex task, TaskIndex other, bool exchanges);
  bool postpone(std::uint32_t index);

  Timetable& timetable_;
  const Problem& problem_;
  Random& random_;
  Timetable::Queue by_turn_, ours_, theirs_;
};

}  // namespace taskbag::planner
