#include "cli/resume.h"

#include <map>

#include "bag/job.h"
#include "cli/named_folders.h"
#include "cli/reruns.h"
#include "os/text.h"
#include "server/worker_service.h"
#include "view/json.h"
#include "view/layout.h"
#include "worker/fingerprint.h"
#include "workflow/http_call.h"
#include "workflow/part_writer.h"

namespace taskbag::cli {

namespace {

// Each result is kept once. Of tasks that are alike, the one in its old place has the first claim to it.
Kept match(BagClient& bag, const pb::JobSummary& previous, const bag::Job& job) {
  std::map<std::pair<std::uint64_t, TaskIndex>, pb::Result> results;
  bag.for_each_result(results_of(previous, {pb::OK}), [&](pb::ResultPage::Row& row) {
    pb::Result& result = *row.mutable_result();
    note_origin(previous, result);
    const std::pair key(result.fingerprint(), result.task());
    if (key.first != 0 && result.added() == 0) results.emplace(key, std::move(result));
  });
  Kept kept;
  if (results.empty()) return kept;
  worker::Fingerprints fingerprints;
  NamedFolders folders(job.spec().directory());
  std::vector<std::pair<std::uint64_t, TaskIndex>> moved;
  for (TaskIndex task = 0; task < job.tasks().size(); ++task) {
    const pb::Command command = server::describe_task(job, task, true).command();
    std::vector<std::string> named;
    const std::pair key(fingerprints.of(job.spec().directory(), job.spec().env(), command, &named), task);
    folders.add(task, named);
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
  folders.drop_outdated(kept);
  return kept;
}

// Cuts the parts anew, since a result can take far more room than its row.
std::vector<pb::Tasks> parts_with(const bag::Job& job, Kept kept, const std::vector<std::string>& reasons) {
  workflow::PartWriter writer;
  for (TaskIndex task = 0; task < job.tasks().size(); ++task) {
    pb::Tasks& part = writer.part();
    std::size_t bytes = 0;
    if (job.spec().has_sweep()) {
      for (const std::string_view cell : job.tasks().row(task)) bytes += workflow::append(*part.mutable_cells(), cell);
    } else {
      pb::Step step = job.tasks().step(task);
      step.set_why_run(reasons[task]);
      bytes += append_step(part, job, task, step);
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

std::optional<pb::JobSummary> job_to_resume(Console& console, BagClient& bag, const std::string& name) {
  auto previous = bag.newest_named(name);
  if (!previous) console.notice(fmt::format(R"(There is no job "{}" to resume.)", name));
  if (previous && previous->ended() == 0) {
    throw Error(ErrorCode::conflict,
                fmt::format(R"(The job "{}" is still going, so nothing was run. Follow it with: {})", previous->name(),
                            bag.hint("wait", *previous)));
  }
  return previous;
}

void keep(NewJob& next, const bag::Job& job, Kept kept, const std::vector<std::string>& reasons) {
  for (const auto& [task, result] : kept) next.kept.add(bag::Range::of(task));
  next.draft.parts = parts_with(job, std::move(kept), reasons);
}

void keep_steps(const Arguments& arguments, Console& console, BagClient& bag, NewJob& next,
                const std::optional<pb::JobSummary>& resumed) {
  const pb::JobSpec& spec = next.draft.spec;
  const bool tells = !arguments.has("--quiet") && !arguments.has("--dry-run");
  const auto earlier = spec.has_outputs() ? jobs_that_wrote_in(bag, spec.directory()) : std::vector<pb::JobSummary>();
  if (earlier.empty() && !resumed) {
    if (tells && spec.has_outputs()) console.say(spec.name() + ": no step has run ok here before, so all run.\n");
    return;
  }
  const bag::Job job = as_job(next.draft);
  Kept kept;
  std::vector<std::string> reasons(job.tasks().size(), "--force");
  if (!arguments.has("--force")) {
    kept = last_results(bag, job, resumed, earlier);
    reasons = judge_steps(job, kept, resumed.has_value());
  }
  if (tells) console.say(reasons_in_brief(job, reasons));
  keep(next, job, std::move(kept), reasons);
}

}  // namespace

void resume(const Arguments& arguments, Console& console, BagClient& bag, std::vector<NewJob>& jobs) {
  for (NewJob& next : jobs) {
    const auto resumed = arguments.has("--resume") ? job_to_resume(console, bag, next.draft.spec.name()) : std::nullopt;
    if (!next.draft.spec.has_sweep()) {
      keep_steps(arguments, console, bag, next, resumed);
    } else if (resumed) {
      const bag::Job job = as_job(next.draft);
      keep(next, job, match(bag, *resumed, job), {});
    }
  }
}

Exit dry_run(const Arguments& arguments, Console& console, std::vector<NewJob> jobs) {
  if ((arguments.has("--resume") || arguments.has("WORKFLOW")) && bag_exists(arguments)) {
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
        Json entry = Json::object().set("task", step.id()).set("argv", Json::array_of(command.argv()));
        if (command.has_http()) {
          entry.set("http",
                    Json::object().set("method", workflow::method_of(command.http())).set("url", command.http().url()));
        }
        tasks.add(entry.set("why", job.spec().has_sweep() ? Json() : Json(why_it_runs(step))));
        continue;
      }
      if (!job.spec().has_sweep())
        console.out(fmt::format("# {}: {}\n", printable(step.id()), printable(why_it_runs(step), 1000)));
      console.out(command.has_sleep() ? fmt::format("sleep {}\n", to_seconds(Duration(command.sleep())))
                                      : command_in_words(command) + "\n");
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
