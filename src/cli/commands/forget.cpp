#include "cli/bag_client.h"
#include "cli/command.h"
#include "view/job_view.h"

namespace taskbag::cli {

namespace {

Exit run(const Arguments& arguments, Console& console) {
  BagClient bag(with_bag(arguments), console);
  const std::vector<pb::JobSummary> jobs = bag.find_jobs(arguments.list("JOB"));
  for (const pb::JobSummary& job : jobs) {
    pb::Request request;
    request.set_forget(job.id());
    bag.call(std::move(request));
    console.say(fmt::format("{}: job {} is forgotten.\n", job.name(), job.id()));
  }
  if (arguments.json()) console.out(jobs_json(jobs).line());
  return Exit::ok;
}

}  // namespace

Command forget_command() {
  return {"forget",
          "Delete jobs that have ended, with their results and logs",
          {{"JOB...", "", "Names or ids. A name stands for the newest job that has it"}},
          R"(
  taskbag forget fits
  taskbag forget 12 13)",
          run};
}

}  // namespace taskbag::cli
