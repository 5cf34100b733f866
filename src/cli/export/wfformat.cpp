#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>

#include <algorithm>
#include <cctype>
#include <functional>

#include "cli/export/ended_job.h"
#include "os/text.h"
#include "view/job_view.h"
#include "worker/contents.h"

namespace taskbag::cli {

namespace {

using TaskRow = pb::ResultPage::Row;

// The schema allows few characters in ids. This gives each name an id of its own, which is the name where that is
// legal.
class Ids {
 public:
  // Letters, digits and `marks` are legal. The first mark stands in for everything else.
  Ids(const std::vector<std::string_view>& names, std::string_view marks) {
    const auto is_legal = [&](char c) {
      return std::isalnum(static_cast<unsigned char>(c)) != 0 || marks.find(c) != std::string_view::npos;
    };
    boost::unordered_flat_set<std::string_view> taken(names.size());
    for (const std::string_view name : names) {
      if (taken.insert(name).second) names_.push_back(name);
    }
    std::size_t clashes = 1;
    for (const std::string_view name : names_) {
      if (!name.empty() && std::ranges::all_of(name, is_legal)) continue;
      std::string stem(name.empty() ? "unnamed" : name);
      std::ranges::replace_if(stem, std::not_fn(is_legal), marks.front());
      std::string& id = new_ids_.emplace_back(stem);
      while (taken.contains(id)) id = stem + marks.front() + std::to_string(++clashes);
      taken.insert(id);
      changed_.emplace(name, id);
    }
  }

  // Each once.
  const std::vector<std::string_view>& names() const { return names_; }
  std::string_view of(std::string_view name) const {
    const auto found = changed_.find(name);
    return found == changed_.end() ? name : found->second;
  }

 private:
  std::vector<std::string_view> names_;
  std::deque<std::string> new_ids_;
  boost::unordered_flat_map<std::string_view, std::string_view> changed_;
};

template <class Collect>
Ids ids_in(const EndedJob& job, std::string_view marks, Collect collect) {
  std::vector<std::string_view> names;
  for (const TaskRow& task : job.tasks) collect(task, names);
  return {names, marks};
}

Json seconds(std::int64_t micros) { return to_seconds(Duration(micros)); }
std::string date(std::int64_t micros) { return os::format_time(from_micros(micros)); }

Json specification(const EndedJob& job, const Ids& tasks) {
  const Ids files = ids_in(job, "_-.", [](const TaskRow& task, auto& names) {
    const pb::Command& command = task.step().command();
    names.insert(names.end(), command.inputs().begin(), command.inputs().end());
    names.insert(names.end(), command.outputs().begin(), command.outputs().end());
  });
  const auto file_list = [&](const auto& names) {
    Json list = Json::array();
    for (const std::string& name : names) list.add(files.of(name));
    return list;
  };
  std::vector<Json> children(job.tasks.size(), Json::array());
  for (const TaskRow& task : job.tasks) {
    for (const std::uint32_t parent : task.parents()) children.at(parent).add(tasks.of(task.step().id()));
  }
  Json task_list = Json::array();
  for (std::size_t index = 0; index < job.tasks.size(); ++index) {
    const pb::Step& step = job.tasks[index].step();
    Json parents = Json::array();
    for (const std::uint32_t parent : job.tasks[index].parents()) parents.add(tasks.of(job.tasks[parent].step().id()));
    task_list.add(Json::object()
                      .set("name", step.id())
                      .set("id", tasks.of(step.id()))
                      .set("parents", parents)
                      .set("children", children[index])
                      .set("inputFiles", file_list(step.command().inputs()))
                      .set("outputFiles", file_list(step.command().outputs())));
  }
  Json sizes = Json::array();
  for (const std::string_view name : files.names()) {
    pb::FileState file;
    worker::Tree(job.directory / name).describe(file);
    if (file.kind() != pb::FileState::ABSENT)
      sizes.add(Json::object().set("id", files.of(name)).set("sizeInBytes", file.size()));
  }
  return Json::object().set("tasks", task_list).set("files", sizes);
}

std::uint64_t cores(const pb::Policy& policy) {
  const auto need = std::ranges::find(policy.needs(), "cores", &pb::Resource::name);
  return need == policy.needs().end() ? 1 : std::max<std::uint64_t>(need->amount(), 1);
}

// The schema has no empty words.
Json command_record(const pb::Command& command) {
  Json arguments = Json::array();
  for (int index = 1; index < command.argv_size(); ++index) {
    arguments.add(command.argv(index).empty() ? "''" : command.argv(index));
  }
  return Json::object().set("program", command.argv(0).empty() ? "''" : command.argv(0)).set("arguments", arguments);
}

Json execution(const EndedJob& job, const Ids& tasks) {
  const Ids workers = ids_in(job, "-.", [](const TaskRow& task, auto& names) {
    if (has_run(task.result())) names.push_back(task.result().worker());
  });
  Json runs = Json::array();
  for (const TaskRow& task : job.tasks) {
    const pb::Result& result = task.result();
    if (!has_run(result)) continue;
    Json run = Json::object();
    run.set("id", tasks.of(task.step().id())).set("runtimeInSeconds", seconds(result.ended() - result.started()));
    run.set("executedAt", date(result.started())).set("coreCount", cores(job.policies.at(task.policy())));
    if (!task.step().command().argv().empty()) run.set("command", command_record(task.step().command()));
    if (result.peak_memory() != 0) run.set("memoryInBytes", result.peak_memory());
    runs.add(run.set("machines", Json::array().add(workers.of(result.worker()))));
  }
  Json machines = Json::array();
  for (const std::string_view name : workers.names()) {
    machines.add(Json::object().set("nodeName", workers.of(name)).set("system", "linux"));
  }
  return Json::object()
      .set("makespanInSeconds", to_seconds(time_taken(job.summary)))
      .set("executedAt", date(job.summary.submitted()))
      .set("tasks", runs)
      .set("machines", machines);
}

}  // namespace

std::string wfformat_trace(const EndedJob& job) {
  const Ids tasks = ids_in(job, "_-.", [](const TaskRow& task, auto& names) { names.push_back(task.step().id()); });
  Json workflow = Json::object().set("specification", specification(job, tasks));
  if (std::ranges::any_of(job.tasks, has_run, &TaskRow::result)) workflow.set("execution", execution(job, tasks));
  return Json::object()
      .set("name", job.summary.name())
      .set("description", headline(job.summary))
      .set("createdAt", date(job.summary.ended()))
      .set("schemaVersion", "1.5")
      .set("runtimeSystem", Json::object().set("name", "taskbag").set("version", TASKBAG_VERSION))
      .set("workflow", workflow)
      .line();
}

}  // namespace taskbag::cli
