#pragma once

#include <algorithm>

#include "planner/problem.h"

namespace taskbag::planner {

// When a task has its data. Parents on other machines upload theirs, and after the last upload all downloads begin.
class Arrival {
 public:
  // `source` is the type of the parent's machine, or null if that is the task's own machine.
  void add(Millis parent_end, double bytes, const MachineType* source) {
    if (source != nullptr) {
      parent_end += source->transfer(bytes);
      largest_ = std::max(largest_, bytes);
    }
    uploaded_ = std::max(uploaded_, parent_end);
  }

  Millis download(const MachineType& type) const { return type.transfer(largest_); }
  // On a machine that is rented no earlier than `opens`.
  Millis ready(const MachineType& type, Millis opens = 0) const {
    return std::max(uploaded_, opens + type.boot) + download(type);
  }

 private:
  Millis uploaded_ = 0;
  double largest_ = 0;
};

}  // namespace taskbag::planner
