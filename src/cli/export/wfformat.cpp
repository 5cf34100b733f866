#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>

#include <algorithm>
#include <cctype>
#include <deque>
#include <filesystem>
#include <functional>

#include "cli/export/exporter.h"
#include "os/text.h"
#include "view/job_view.h"
#include "worker/contents.h"

namespace taskbag::cli {

namespace {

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

// The names that `collect` finds in each of the items.
template <class Items, class Collect>
Ids ids_in(const Items& items, std::string_view marks, Collect collect) {
  std::vector<std::string_view> names;
  for (const auto& item : items) collect(item, names);
  return {names, marks};
}

Json seconds(std::int64_t micros) { return to_seconds(Duration(micros)); }
std::string date(std::int64_t micros) { return os::format_time(from_micros(micros)); }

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

class Trace final : public Exporter {
 public:
  void add(pb::ResultPage& page) override {
    directory_ = page.directory();
    std::ranges::transform(page.policies(), std::back_inserter(cores_), cores);
    for (const pb::ResultPage::Row& row : page.rows()) {
      const pb::Command& command = row.step().command();
      if (has_run(row.result())) add_run(row);
      tasks_.push_back({row.step().id(),
                        {row.parents().begin(), row.parents().end()},
                        {command.inputs().begin(), command.inputs().end()},
                        {command.outputs().begin(), command.outputs().end()}});
    }
  }

  std::string document(const pb::JobSummary& job) override {
    const Ids tasks = ids_in(tasks_, "_-.", [](const Task& task, auto& names) { names.push_back(task.name); });
    const Ids files = ids_in(tasks_, "_-.", [](const Task& task, auto& names) {
      names.insert(names.end(), task.inputs.begin(), task.inputs.end());
      names.insert(names.end(), task.outputs.begin(), task.outputs.end());
    });
    Json head = Json::object().set("name", job.name()).set("description", headline(job));
    head.set("createdAt", date(job.ended())).set("schemaVersion", "1.5");
    head.set("runtimeSystem", Json::object().set("name", "taskbag").set("version", TASKBAG_VERSION));
    return joined({left_open(head), R"(, "workflow": {"specification": {"tasks": )", task_list(tasks, files).text(),
                   R"(, "files": )", file_list(files).text(), "}", execution(job, tasks), "}}\n"});
  }

 private:
  // Only what the trace needs, which is a fraction of a row.
  struct Task {
    std::string name;
    std::vector<std::uint32_t> parents;
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
  };
  struct Run {
    std::size_t task = 0;
    std::uint32_t policy = 0;
    std::string worker;
    Json facts;
  };

  static std::string_view left_open(const Json& object) { return {object.text().data(), object.text().size() - 1}; }

  void add_run(const pb::ResultPage::Row& row) {
    const pb::Result& result = row.result();
    Json facts = Json::object();
    facts.set("runtimeInSeconds", seconds(result.ended() - result.started())).set("executedAt", date(result.started()));
    if (!row.step().command().argv().empty()) facts.set("command", command_record(row.step().command()));
    if (result.peak_memory() != 0) facts.set("memoryInBytes", result.peak_memory());
    runs_.push_back({tasks_.size(), row.policy(), result.worker(), std::move(facts)});
  }

  Json task_list(const Ids& tasks, const Ids& files) const {
    const auto ids_of = [&](const std::vector<std::string>& names) {
      Json list = Json::array();
      for (const std::string& name : names) list.add(files.of(name));
      return list;
    };
    std::vector<Json> children(tasks_.size(), Json::array());
    for (const Task& task : tasks_) {
      for (const std::uint32_t parent : task.parents) children.at(parent).add(tasks.of(task.name));
    }
    Json list = Json::array();
    for (std::size_t index = 0; const Task& task : tasks_) {
      Json parents = Json::array();
      for (const std::uint32_t parent : task.parents) parents.add(tasks.of(tasks_[parent].name));
      list.add(Json::object()
                   .set("name", task.name)
                   .set("id", tasks.of(task.name))
                   .set("parents", parents)
                   .set("children", children[index++])
                   .set("inputFiles", ids_of(task.inputs))
                   .set("outputFiles", ids_of(task.outputs)));
    }
    return list;
  }

  Json file_list(const Ids& files) const {
    Json list = Json::array();
    for (const std::string_view name : files.names()) {
      pb::FileState file;
      worker::Tree(directory_ / name).describe(file);
      if (file.kind() != pb::FileState::ABSENT)
        list.add(Json::object().set("id", files.of(name)).set("sizeInBytes", file.size()));
    }
    return list;
  }

  // A further member of the workflow, unless nothing has run. It uses up the runs.
  std::string execution(const pb::JobSummary& job, const Ids& tasks) {
    if (runs_.empty()) return {};
    const Ids workers = ids_in(runs_, "-.", [](const Run& run, auto& names) { names.push_back(run.worker); });
    Json runs = Json::array();
    for (Run& run : runs_) {
      Json facts = std::move(run.facts);
      facts.set("id", tasks.of(tasks_[run.task].name)).set("coreCount", cores_.at(run.policy));
      runs.add(facts.set("machines", Json::array().add(workers.of(run.worker))));
    }
    Json machines = Json::array();
    for (const std::string_view name : workers.names()) {
      machines.add(Json::object().set("nodeName", workers.of(name)).set("system", "linux"));
    }
    Json head = Json::object().set("makespanInSeconds", to_seconds(time_taken(job)));
    head.set("executedAt", date(job.submitted())).set("machines", machines);
    return joined({R"(, "execution": )", left_open(head), R"(, "tasks": )", runs.text(), "}"});
  }

  std::filesystem::path directory_;
  std::vector<std::uint64_t> cores_;  // By policy.
  std::deque<Task> tasks_;
  std::deque<Run> runs_;
};

}  // namespace

std::unique_ptr<Exporter> wfformat_trace() { return std::make_unique<Trace>(); }

}  // namespace taskbag::cli
