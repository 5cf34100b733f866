#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "cli/export/exporter.h"
#include "view/job_view.h"

namespace taskbag::cli {

namespace {

struct Slice {
  std::int64_t started = 0;
  std::int64_t ended = 0;
  std::string name;
  pb::State state = pb::OK;
  Json facts;
};

// Perfetto drops slices that overlap within a thread, so each task takes the first lane that is free at its start.
class Lanes {
 public:
  std::size_t count() const { return busy_.size() + free_.size(); }

  // Tasks come in the order of their starts.
  std::size_t take(const Slice& slice) {
    for (; !busy_.empty() && busy_.begin()->first <= slice.started; busy_.erase(busy_.begin())) {
      free_.insert(busy_.begin()->second);
    }
    const std::size_t lane = free_.empty() ? count() : free_.extract(free_.begin()).value();
    busy_.emplace(slice.ended, lane);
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

class Timeline final : public Exporter {
 public:
  void add(pb::ResultPage& page) override {
    for (const pb::ResultPage::Row& task : page.rows()) {
      const pb::Result& result = task.result();
      if (!has_run(result)) continue;
      workers_[result.worker()].push_back(
          {result.started(), result.ended(), task.step().id(), result.state(), task_json(task)});
      first_start_ = std::min(first_start_, result.started());
    }
  }

  std::string document(const pb::JobSummary& job) override {
    const std::int64_t origin = std::min(job.submitted(), first_start_);  // A kept result is older than its job.
    Json events = Json::array();
    std::size_t process = 1;  // Processes and threads share one range of ids, as they do in a kernel.
    for (auto& [worker, slices] : workers_) {
      std::ranges::sort(slices, {}, [](const Slice& slice) { return std::pair(slice.started, slice.ended); });
      events.add(naming("process_name", process, process, worker));
      Lanes lanes;
      for (const Slice& slice : std::exchange(slices, {})) {
        events.add(event("X", slice.name, process, process + 1 + lanes.take(slice))
                       .set("cat", state_name(slice.state))
                       .set("ts", slice.started - origin)
                       .set("dur", slice.ended - slice.started)
                       .set("args", slice.facts));
      }
      for (std::size_t lane = 1; lane <= lanes.count(); ++lane) {
        events.add(naming("thread_name", process, process + lane, "lane " + std::to_string(lane)));
      }
      process += lanes.count() + 1;
    }
    return joined({R"({"traceEvents": )", events.text(), R"(, "displayTimeUnit": "ms"})", "\n"});
  }

 private:
  std::map<std::string, std::vector<Slice>> workers_;
  std::int64_t first_start_ = INT64_MAX;
};

}  // namespace

std::unique_ptr<Exporter> perfetto_timeline() { return std::make_unique<Timeline>(); }

}  // namespace taskbag::cli
