#include <algorithm>

#include "cli/foreground.h"
#include "cli/local_worker.h"
#include "cli/resource_options.h"
#include "os/text.h"
#include "view/job_view.h"

namespace taskbag::cli {

namespace {

Exit run(const Arguments& arguments, Console& console) {
  const bag::Resources resources = offered_resources(arguments);
  BagClient bag(with_bag(arguments), console);
  const pb::JobSummary job = bag.find_job(arguments.text("JOB"));
  if (all_ok({&job, 1})) {
    console.notice("All tasks are ok, so there is nothing to retry.");
    return conclude(arguments, console, bag, {job});
  }
  const bool needs_worker = !bag.has_daemon() && !arguments.has("--detach") && (job.ended() != 0 || !job.is_owned());
  ForegroundJob foreground{.id = job.id()};
  bag.for_each_page(results_of(job, {pb::OK}), [&](const pb::ResultPage& page) {
    if (needs_worker) check_fit(page.policies(), resources);
    for (const auto& row : page.rows()) foreground.done_before.add(bag::Range::of(row.result().task()));
  });

  std::optional<LocalWorker> worker;
  if (needs_worker) worker.emplace(bag, resources);
  if (bag.has_daemon()) bag.host().abstain();
  const auto reopen = [&] {
    pb::Request request;
    request.mutable_retry()->set_job(job.id());
    if (worker) request.mutable_retry()->set_owner(number(worker->id()));
    const std::uint64_t reopened = bag.call(std::move(request)).number();
    if (!arguments.has("--quiet") && reopened > 0) {
      console.say(fmt::format("{}: retrying {}.\n", job.name(), os::counted(reopened, "task")));
    }
    return Started{{std::move(foreground)}, bag.retry_hint(job)};
  };
  if (!arguments.has("--detach")) return attend(arguments, console, bag, reopen);
  reopen();
  if (arguments.json()) console.out(jobs_json(bag.find_jobs({arguments.text("JOB")})).line());
  return Exit::ok;
}

}  // namespace

Command retry_command() {
  std::vector<Option> options{{"JOB", "", "A name or an id"},
                              {"--detach", "", "Return at once, and leave the tasks to a server"},
                              {"-j,--slots", "N", "Local slots with no server (default: the cores)"}};
  std::ranges::copy(foreground_options(), std::back_inserter(options));
  return {"retry", "Run a job's tasks that are not ok again, and wait for the end", options, R"(
  taskbag retry fits
  taskbag retry fits --detach)",
          run};
}

}  // namespace taskbag::cli
