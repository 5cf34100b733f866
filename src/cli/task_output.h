#pragma once

#include <optional>

#include "bag/id_set.h"
#include "cli/bag_client.h"

namespace taskbag::cli {

// Prints what a job's tasks wrote, one task at a time, to the streams that they wrote it to.
class TaskOutput {
 public:
  struct Options {
    bag::IdSet skipped;       // Tasks that are not to be printed.
    bool keep_order = false;  // Rather than in the order in which they end.
  };

  // `request` names the job and the attempts. `print` gets each chunk.
  using Printer = std::function<void(const pb::Output&)>;
  TaskOutput(BagClient& bag, pb::ReadLog request, Printer print, Options options);

  // Prints those whose turn it is.
  void add_ended(bag::IdSet tasks);
  // Prints this task as it goes, and the others after its end.
  void follow(TaskIndex task) { live_ = task; }
  bool is_following() const { return live_.has_value(); }

 private:
  void print_whole(const bag::IdSet& tasks);

  BagClient& bag_;
  const pb::ReadLog request_;
  const Printer print_;
  const Options options_;
  bag::IdSet waiting_;
  bag::IdSet passed_;  // Under keep_order: printed or skipped.
  std::optional<TaskIndex> live_;
  LogCursor live_cursor_;
};

void print_chunk(Console& console, const pb::Output& chunk);

}  // namespace taskbag::cli
