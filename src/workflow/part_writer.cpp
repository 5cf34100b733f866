#include "workflow/part_writer.h"

#include <google/protobuf/io/coded_stream.h>

#include <utility>

#include "os/text.h"
#include "workflow/refusal.h"

namespace taskbag::workflow {

void PartWriter::end_task(std::size_t bytes) {
  part_.set_count(part_.count() + 1);
  part_bytes_ += bytes;
  // Leave room for another task like this one, and for the tags.
  if (part_bytes_ + bytes + KiB > part_bytes) end_part();
}

std::vector<pb::Tasks> PartWriter::finish() {
  if (part_.count() > 0) end_part();
  return std::move(parts_);
}

void PartWriter::end_part() {
  job_tasks_ += part_.count();
  job_bytes_ += std::exchange(part_bytes_, 0);
  check_job_size(static_cast<double>(job_tasks_), static_cast<double>(job_bytes_));
  parts_.push_back(part_);  // A copy has no spare capacity, and the next part reuses the buffers.
  part_.Clear();
}

std::size_t append(pb::Strings& strings, std::string_view text) {
  strings.mutable_data()->append(text);
  return append(*strings.mutable_sizes(), text.size()) + text.size();
}

std::size_t append(google::protobuf::RepeatedField<std::uint32_t>& numbers, std::size_t number) {
  numbers.Add(static_cast<std::uint32_t>(number));
  return google::protobuf::io::CodedOutputStream::VarintSize64(number);
}

void check_job_size(double tasks, double bytes) {
  if (tasks > static_cast<double>(limits::job_tasks)) {
    refuse("The job would have more than {}, which is the limit. Split it into several jobs.",
           os::counted(limits::job_tasks, "task"));
  }
  if (bytes > static_cast<double>(limits::job_bytes)) {
    refuse("The job's tasks would take more than {}, which is the limit. Split it into several jobs.",
           os::format_size(limits::job_bytes));
  }
}

void refuse_large_task(std::string_view task, std::size_t command_bytes) {
  if (command_bytes > limits::command_bytes) {
    refuse("{} has a command of {}, and the limit is {}. Pass the data in a file.", task,
           os::format_size(command_bytes), os::format_size(limits::command_bytes));
  }
  refuse("{} takes more than {}, which is the limit for one task's values, file names and parents. Split it.", task,
         os::format_size(PartWriter::task_bytes));
}

}  // namespace taskbag::workflow
