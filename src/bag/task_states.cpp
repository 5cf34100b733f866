#include "bag/task_states.h"

namespace taskbag::bag {

namespace {

constexpr TaskIndex page_tasks = 1024;
constexpr std::size_t piece_bytes = 1 * MiB;  // A page of HTTP replies can be more than one message may hold.

// Where the piece that starts at `index` ends.
TaskIndex piece_end(const std::vector<TaskState>& page, TaskIndex index) {
  for (std::size_t bytes = 0; index < page.size() && bytes < piece_bytes;) bytes += page[index++].result.size();
  return index;
}

}  // namespace

const TaskState& TaskStates::operator[](TaskIndex task) const {
  static const TaskState untouched;
  const TaskIndex page = task / page_tasks;
  if (page >= pages_.size() || !pages_[page] || task % page_tasks >= pages_[page]->size()) return untouched;
  return (*pages_[page])[task % page_tasks];
}

TaskState& TaskStates::change(TaskIndex task) {
  if (task / page_tasks >= pages_.size()) pages_.resize(task / page_tasks + 1);
  std::shared_ptr<Page>& shared = pages_[task / page_tasks];
  if (!shared) shared = std::make_shared<Page>();
  Page& page = unshared(shared);
  if (task % page_tasks >= page.size()) page.resize(task % page_tasks + 1);
  return page[task % page_tasks];
}

void TaskStates::save(JobId job, Snapshot& snapshot) const {
  for (TaskIndex first = 0; first / page_tasks < pages_.size(); first += page_tasks) {
    const std::shared_ptr<Page>& page = pages_[first / page_tasks];
    for (TaskIndex from = 0, end = 0; page && from < page->size(); from = end) {
      end = piece_end(*page, from);
      snapshot.emplace_back([job, first, from, end, page](pb::Piece& piece) {
        piece.set_job_id(number(job));
        pb::Piece::TaskStates& image = *piece.mutable_task_states();
        for (TaskIndex index = from; index < end; ++index) {
          const TaskState& task = (*page)[index];
          if (task.state == pb::WAITING && task.attempt == 0 && task.result.empty()) continue;
          auto& row = *image.add_tasks();
          row.set_index(first + index);
          row.set_state(task.state);
          row.set_attempt(task.attempt);
          row.set_failures(task.failures);
          row.set_timeouts(task.timeouts);
          row.set_losses(task.losses);
          row.set_remakes(task.remakes);
          row.set_evictions(task.evictions);
          row.set_retry_at(to_micros(task.retry_at));
          row.set_result(task.result);
        }
      });
    }
  }
}

void TaskStates::restore(pb::Piece::TaskStates image) {
  for (auto& row : *image.mutable_tasks()) {
    change(row.index()) = {.state = row.state(),
                           .attempt = row.attempt(),
                           .failures = static_cast<std::uint16_t>(row.failures()),
                           .timeouts = static_cast<std::uint16_t>(row.timeouts()),
                           .losses = static_cast<std::uint16_t>(row.losses()),
                           .remakes = static_cast<std::uint8_t>(row.remakes()),
                           .evictions = static_cast<std::uint8_t>(row.evictions()),
                           .retry_at = from_micros(row.retry_at()),
                           .result = std::move(*row.mutable_result())};
  }
}

}  // namespace taskbag::bag
