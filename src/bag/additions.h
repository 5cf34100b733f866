#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "bag/snapshot.h"
#include "taskbag/ids.h"

namespace taskbag::bag {

// The tasks that running attempts want to add to their job. They wait here, so that only an attempt that ends ok adds.
class Additions {
 public:
  struct Waiting {
    std::vector<pb::Tasks> parts;  // Their parents count from the first of these tasks.
    TaskIndex count = 0;
  };

  void add(pb::Tasks part);
  Waiting take(TaskIndex adder);

  const Waiting& of(TaskIndex adder) const;
  std::uint64_t count() const { return count_; }
  std::uint64_t bytes() const { return bytes_; }

  void save(JobId job, Snapshot& snapshot) const;

 private:
  std::map<TaskIndex, Waiting> waiting_;
  std::uint64_t count_ = 0;
  std::uint64_t bytes_ = 0;
};

}  // namespace taskbag::bag
