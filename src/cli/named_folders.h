#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/step_history.h"

namespace taskbag::cli {

// The directories that the rows of a sweep name. They are judged by the times of what is in them, and only on a
// --resume, since reading them around each task could cost far more than the task.
class NamedFolders {
 public:
  // The tasks run in `home`.
  explicit NamedFolders(const std::string& home);

  void add(TaskIndex task, const std::vector<std::string>& folders);
  // Drops the results that are older than a change in a directory of their task.
  void drop_outdated(Kept& kept) const;

 private:
  bool holds_home(const std::string& folder) const;

  std::string home_;
  std::map<std::string, std::vector<TaskIndex>> users_;
};

}  // namespace taskbag::cli
