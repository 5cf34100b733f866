#include <set>

#include "cli/job_watch.h"
#include "cli/resume.h"
#include "cli/submit_key.h"
#include "os/text.h"
#include "view/job_view.h"

namespace taskbag::cli {

namespace {

Exit run(const Arguments& arguments, Console& console) {
  std::vector<NewJob> jobs = draft_jobs(arguments, console);
  if (arguments.has("--dry-run")) return dry_run(arguments, console, std::move(jobs));
  BagClient bag(arguments, console);
  const SubmitKey key(arguments, jobs);
  const std::optional<std::uint64_t> earlier = key.find(bag, console);
  if (!earlier) resume(arguments, console, bag, jobs);
  std::vector<std::uint64_t> ids{earlier ? *earlier : submit(bag, jobs, key.request())};
  while (ids.size() < jobs.size()) ids.push_back(ids.back() + 1);

  const std::vector<pb::JobSummary> stored = JobWatch(bag, ids, false).jobs();
  std::set<std::string> notes;
  for (const pb::JobSummary& job : stored) {
    console.say(fmt::format("{}: {} submitted{}. Follow it with: {}\n", job.name(), os::counted(job.total(), "task"),
                            earlier ? " earlier" : "", bag.hint("wait", job)));
    if (!bag.has_daemon()) continue;
    for (const std::string& note : job.notes()) {
      if (notes.insert(note).second) console.say("  " + note + "\n");
    }
  }
  if (!bag.has_daemon()) {
    console.notice(fmt::format("No server is running, so nothing starts yet. Start `{}` and `{}`.", bag.hint("server"),
                               bag.hint("worker")));
  }
  if (arguments.json()) console.out(jobs_json(stored).line());
  return Exit::ok;
}

}  // namespace

Command submit_command() {
  return {"submit", "Like run, but return as soon as the job is durable", job_options(), R"(
  taskbag submit --name fits --csv runs.csv -- ./fit {sample}
  taskbag submit --at +8h --cores 4 nightly.yaml)", run, true};
}

}  // namespace taskbag::cli
