#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proto/model.pb.h"

namespace taskbag::worker {

using Words = google::protobuf::RepeatedPtrField<std::string>;

// The variables of a task: this process's, then its job's, then its command's. It borrows every entry.
// The worker's own TASKBAG_ACCESS is left out, so that a task which runs taskbag does not act on this bag unasked.
class Environment {
 public:
  Environment(const Words& job_env, const pb::Command& command);

  // `entry` is NAME=VALUE, and replaces any other of that name.
  void set(const std::string& entry);
  void set(std::string&& entry) = delete;

  std::optional<std::string_view> get(std::string_view name) const;
  std::string_view search_path() const { return get("PATH").value_or("/bin:/usr/bin"); }
  const char* const* for_exec() const { return entries_.data(); }

 private:
  std::vector<const char*> entries_;  // The last is null.
};

}  // namespace taskbag::worker
