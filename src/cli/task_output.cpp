#include "cli/task_output.h"

namespace taskbag::cli {

namespace {

constexpr int tasks_per_request = 4096;

}  // namespace

TaskOutput::TaskOutput(BagClient& bag, pb::ReadLog request, Printer print, Options options)
    : bag_(bag),
      request_(std::move(request)),
      print_(std::move(print)),
      options_(std::move(options)),
      passed_(options_.skipped) {}

void TaskOutput::add_ended(bag::IdSet tasks) {
  tasks.remove(options_.skipped);
  waiting_.add(tasks);
  if (live_) {
    pb::ReadLog request = request_;
    request.add_tasks(*live_);
    live_cursor_ = bag_.read_log(std::move(request), print_, live_cursor_);
    if (!waiting_.contains(*live_)) return;
    waiting_.remove(bag::Range::of(*std::exchange(live_, std::nullopt)));
    live_cursor_ = {};
  }
  bag::IdSet due = waiting_;
  if (options_.keep_order) {
    passed_.add(tasks);
    const bool has_start = !passed_.empty() && passed_.front() == 0;
    due.remove(bag::Range{has_start ? passed_.ranges().front().end : 0, UINT32_MAX});
  }
  waiting_.remove(due);
  print_whole(due);
}

void TaskOutput::print_whole(const bag::IdSet& tasks) {
  pb::ReadLog request = request_;
  for (const bag::Range range : tasks.ranges()) {
    for (auto task = static_cast<TaskIndex>(range.first); task < range.end; ++task) {
      request.add_tasks(task);
      if (request.tasks_size() == tasks_per_request) bag_.read_log(std::exchange(request, request_), print_);
    }
  }
  bag_.read_log(std::move(request), print_);
}

void print_chunk(Console& console, const pb::Output& chunk) {
  chunk.is_stderr() ? console.err(chunk.data()) : console.out(chunk.data());
}

}  // namespace taskbag::cli
