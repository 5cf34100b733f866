#include <algorithm>
#include <map>
#include <set>

#include "cli/export/ended_job.h"
#include "view/job_view.h"

namespace taskbag::cli {

namespace {

using TaskRow = pb::ResultPage::Row;

// Perfetto drops slices that overlap within a thread, so each task takes the first lane that is free at its start.
class Lanes {
 public:
  std::size_t count() const { return busy_.size() + free_.size(); }

  // Tasks come in the order of their starts.
  std::size_t take(const pb::Result& result) {
    for (; !busy_.empty() && busy_.begin()->first <= result.started(); busy_.erase(busy_.begin())) {
      free_.insert(busy_.begin()->second);
    }
    const std::size_t lane = free_.empty() ? count() : free_.extract(free_.begin()).value();
    busy_.emplace(result.ended(), lane);
    return lane;
  }

 private:
  std::multimap<std::int64_t, std::size_t> busy_;  // By when they end.
  std::set<std::size_t> free_;
};

Json event(std::string_view phase, std::string_view name, std::size_t process, std::size_t thread) {
  return Json::object().set("ph", phase).set("name", name).set("pid", process).set("tid", thread);
}

Json naming(std::string_view what, std::size_t process, std::size_t thread, std::string_view name) {
  return event("M", what, process, thread).set("args", Json::object().set("name", name));
}

}  // namespace

std::string perfetto_timeline(const EndedJob& job) {
  std::map<std::string_view, std::vector<const TaskRow*>> workers;
  std::int64_t origin = job.summary.submitted();
  for (const TaskRow& task : job.tasks) {
    if (!has_run(task.result())) continue;
    workers[task.result().worker()].push_back(&task);
    origin = std::min(origin, task.result().started());  // A kept result is older than its job.
  }
  Json events = Json::array();
  std::size_t process = 1;  // Processes and threads share one range of ids, as they do in a kernel.
  for (auto& [worker, tasks] : workers) {
    std::ranges::sort(tasks, {},
                      [](const TaskRow* task) { return std::pair(task->result().started(), task->result().ended()); });
    events.add(naming("process_name", process, process, worker));
    Lanes lanes;
    for (const TaskRow* task : tasks) {
      const pb::Result& result = task->result();
      events.add(event("X", task->step().id(), process, process + 1 + lanes.take(result))
                     .set("cat", state_name(result.state()))
                     .set("ts", result.started() - origin)
                     .set("dur", result.ended() - result.started())
                     .set("args", task_json(*task)));
    }
    for (std::size_t lane = 1; lane <= lanes.count(); ++lane) {
      events.add(naming("thread_name", process, process + lane, "lane " + std::to_string(lane)));
    }
    process += lanes.count() + 1;
  }
  return Json::object().set("traceEvents", events).set("displayTimeUnit", "ms").line();
}

}  // namespace taskbag::cli
