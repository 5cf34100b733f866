#include "cli/bag_client.h"
#include "cli/command.h"
#include "cli/pipeline.h"
#include "view/job_view.h"

namespace taskbag::cli {

namespace {

Exit run(const Arguments& arguments, Console& console) {
  BagClient bag(with_bag(arguments), console);
  std::vector<pb::Request> requests;
  for (const pb::JobSummary& job : bag.find_jobs(arguments.list("JOB"))) {
    if (job.ended() != 0) console.notice(fmt::format(R"(The job "{}" had already ended.)", job.name()));
    pb::Cancel& cancel = *requests.emplace_back().mutable_cancel();
    cancel.set_job(job.id());
    cancel.set_drain(arguments.has("--drain"));
  }
  Pipeline(bag).call_each(std::move(requests), [](const pb::Reply&) {});
  const std::vector<pb::JobSummary> jobs = bag.find_jobs(arguments.list("JOB"));
  for (const pb::JobSummary& job : jobs) console.say(headline(job) + "\n");
  if (arguments.json()) console.out(jobs_json(jobs).line());
  return Exit::ok;
}

}  // namespace

Command cancel_command() {
  return {"cancel",
          "Stop jobs, and keep their results so far",
          {{"JOB...", "", "Names or ids"}, {"--drain", "", "Let the running tasks finish"}},
          R"(
  taskbag cancel fits
  taskbag cancel fits --drain)",
          run};
}

}  // namespace taskbag::cli
