#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "proto/model.pb.h"
#include "taskbag/limits.h"

namespace taskbag::workflow {

// Cuts a job's tasks into parts of about 512K, and keeps the job within its limits.
class PartWriter {
 public:
  static constexpr std::size_t part_bytes = 512 * KiB;
  static constexpr std::size_t task_bytes = limits::frame_bytes - MiB;  // A part must fit in a frame.

  static bool can_hold(std::size_t bytes, std::size_t command_bytes) {
    return bytes <= task_bytes && command_bytes <= limits::command_bytes;
  }

  // Where the next task's columns go.
  pb::Tasks& part() { return part_; }
  // `bytes` is what the task added to the part, encoded.
  void end_task(std::size_t bytes);
  std::vector<pb::Tasks> finish();

 private:
  void end_part();

  std::vector<pb::Tasks> parts_;
  pb::Tasks part_;
  std::size_t part_bytes_ = 0;
  std::size_t job_bytes_ = 0;
  std::size_t job_tasks_ = 0;
};

// These return the bytes that they add to the encoding.
std::size_t append(pb::Strings& strings, std::string_view text);
std::size_t append(google::protobuf::RepeatedField<std::uint32_t>& numbers, std::size_t number);

// Refuses a job past its limits. It takes doubles because a product of counts may not fit an integer.
void check_job_size(double tasks, double bytes);
[[noreturn]] void refuse_large_task(std::string_view task, std::size_t command_bytes);

}  // namespace taskbag::workflow
