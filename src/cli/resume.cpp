#include "cli/resume.h"

#include <map>

#include "bag/job.h"
#include "cli/json.h"
#include "cli/layout.h"
#include "os/text.h"
#include "server/worker_service.h"
#include "worker/fingerprint.h"
#include "workflow/part_writer.h"

namespace taskbag::cli {

namespace {

using Kept = std::map<TaskIndex, pb::Result>;

// The job as a server would hold it.
bag::Job as_job(const workflow::Draft& draft) {
  pb::Record::AddTasks record;
  *record.mutable_spec() = draft.spec;
  record.mutable_parts()->Add(draft.parts.begin(), draft.parts.end());
  bag::Job job(JobId{});
  job.add_tasks(std::move(record), {});
  return job;
}

std::optional<pb::JobSummary> previous_job(BagClient& bag, const std::string& name) {
  try {
    pb::JobSummary job = bag.find_job(name);
    return job.name() == name ? std::optional(std::move(job)) : std::nullopt;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unknown_name) throw;
    return std::nullopt;
  }
}

// Each result is kept once. Of tasks that are alike, the one in its old place has the first claim to it.
Kept match(BagClient& bag, const pb::JobSummary& previous, const bag::Job& job) {
  std::map<std::pair<std::uint64_t, TaskIndex>, pb::Result> results;
  bag.for_each_result(results_of(previous, {pb::OK}), [&](pb::ResultPage::Row& row) {
    pb::Result& result = *row.mutable_result();
    if (result.origin_job() == 0) {
      result.set_origin_job(previous.id());
      result.set_origin_task(result.task());
    }
    const std::pair key(result.fingerprint(), result.task());
    if (key.first != 0) results.emplace(key, std::move(result));
  });
  Kept kept;
  if (results.empty()) return kept;
  worker::Fingerprints fingerprints;
  std::vector<std::pair<std::uint64_t, TaskIndex>> moved;
  for (TaskIndex task = 0; task < job.tasks().size(); ++task) {
    const pb::Command command = server::describe_task(job, task, true).command();
    const std::pair key(fingerprints.of(job.spec().directory(), job.spec().env(), command), task);
    if (auto same = results.extract(key)) {
      kept.emplace(task, std::move(same.mapped()));
    } else {
      moved.push_back(key);
    }
  }
  for (const auto& [fingerprint, task] : moved) {
    const auto alike = results.lower_bound({fingerprint, 0});
    if (alike != results.end() && alike->first.first == fingerprint)
      kept.emplace(task, std::move(results.extract(alike).mapped()));
  }
  return kept;
}

void drop_dependants_of_reruns(const bag::Job& job, Kept& kept) {
  std::multimap<TaskIndex, TaskIndex> kept_children;
  for (const auto& [task, result] : kept) {
    for (const TaskIndex parent : job.tasks().parents(task)) kept_children.emplace(parent, task);
  }
  std::vector<TaskIndex> reruns;
  for (const auto& [parent, child] : kept_children) {
    if (!kept.contains(parent)) reruns.push_back(child);
  }
  while (!reruns.empty()) {
    const TaskIndex task = reruns.back();
    reruns.pop_back();
    if (kept.erase(task) == 0) continue;
    for (auto [edge, end] = kept_children.equal_range(task); edge != end; ++edge) reruns.push_back(edge->second);
  }
}

// Cuts the parts anew, since a result can take far more room than its row.
std::vector<pb::Tasks> parts_with(const bag::Job& job, Kept kept) {
  workflow::PartWriter writer;
  for (TaskIndex task = 0; task < job.tasks().size(); ++task) {
    pb::Tasks& part = writer.part();
    std::size_t bytes = 0;
    for (const std::string_view text : job.tasks().row(task)) {
      bytes += workflow::append(job.spec().has_sweep() ? *part.mutable_cells() : *part.mutable_steps(), text);
    }
    if (!job.spec().has_sweep()) {
      bytes += workflow::append(*part.mutable_policies(), job.tasks().policy(task));
      bytes += workflow::append(*part.mutable_parent_counts(), job.tasks().parents(task).size());
      for (const TaskIndex parent : job.tasks().parents(task))
        bytes += workflow::append(*part.mutable_parents(), parent);
    }
    if (const auto estimate = job.tasks().estimate(task)) {
      part.add_estimates(*estimate);
      bytes += sizeof(float);
    }
    if (auto result = kept.extract(task)) {
      result.mapped().set_task(task);
      bytes += result.mapped().ByteSizeLong();
      *part.add_kept() = std::move(result.mapped());
    }
    writer.end_task(bytes);
  }
  return writer.finish();
}

}  // namespace

void resume(const Arguments& arguments, Console& console, BagClient& bag, std::vector<NewJob>& jobs) {
  if (!arguments.has("--resume")) return;
  for (NewJob& next : jobs) {
    const auto previous = previous_job(bag, next.draft.spec.name());
    if (!previous) {
      console.notice(fmt::format(R"(There is no job "{}" to resume, so all tasks run.)", next.draft.spec.name()));
      continue;
    }
    if (previous->ended() == 0) {
      throw Error(ErrorCode::conflict,
                  fmt::format(R"(The job "{}" is still going, so nothing was run. Follow it with: {})",
                              previous->name(), bag.hint("wait", *previous)));
    }
    const bag::Job job = as_job(next.draft);
    Kept kept = match(bag, *previous, job);
    drop_dependants_of_reruns(job, kept);
    for (const auto& [task, result] : kept) next.kept.add(bag::Range::of(task));
    next.draft.parts = parts_with(job, std::move(kept));
  }
}

Exit dry_run(const Arguments& arguments, Console& console, std::vector<NewJob> jobs) {
  if (arguments.has("--resume") && bag_exists(arguments)) {
    BagClient bag(arguments, console);
    resume(arguments, console, bag, jobs);
  }
  Json listed = Json::array();
  for (const NewJob& next : jobs) {
    const bag::Job job = as_job(next.draft);
    Json tasks = Json::array();
    for (TaskIndex task = 0; task < job.tasks().size(); ++task) {
      if (next.kept.contains(task)) continue;
      const pb::Step step = server::describe_task(job, task, true);
      const pb::Command& command = step.command();
      if (arguments.json()) {
        tasks.add(Json::object().set("task", step.id()).set("argv", Json::array_of(command.argv())));
        continue;
      }
      if (!job.spec().has_sweep()) console.out(fmt::format("# {}\n", printable(step.id())));
      console.out(command.has_sleep() ? fmt::format("sleep {}\n", to_seconds(Duration(command.sleep())))
                                      : shell_line(command.argv()) + "\n");
    }
    Json entry = Json::object();
    listed.add(entry.set("name", job.spec().name())
                   .set("total", job.tasks().size())
                   .set("kept", next.kept.size())
                   .set("tasks", tasks));
    console.err(fmt::format(
        "{}: {} would run{}.\n", job.spec().name(), os::counted(job.tasks().size() - next.kept.size(), "task"),
        next.kept.empty() ? "" : fmt::format(", and {} would be kept", os::with_commas(next.kept.size()))));
  }
  if (arguments.json()) console.out(Json::object().set("jobs", listed).line());
  return Exit::ok;
}

}  // namespace taskbag::cli
