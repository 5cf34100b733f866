#include "cli/foreground.h"
#include "cli/job_watch.h"
#include "cli/progress_line.h"
#include "os/clock.h"

namespace taskbag::cli {

namespace {

using namespace std::chrono_literals;

Exit run(const Arguments& arguments, Console& console) {
  const auto timeout = arguments.duration("--timeout");
  const Duration start = os::uptime();
  BagClient bag(with_bag(arguments), console, timeout);
  std::vector<std::uint64_t> ids;
  for (const pb::JobSummary& job : bag.find_jobs(arguments.list("JOB"))) ids.push_back(job.id());
  if (bag.has_daemon()) bag.host().abstain();

  JobWatch watch(bag, ids, false);
  bool is_late = false;
  net::Timer tick(bag.loop(), [&] { watch.wake(); });
  net::Timer deadline(bag.loop(), [&] {
    is_late = true;
    watch.wake();
  });
  if (timeout) deadline.after(time_left(timeout, start));
  for (ProgressLine progress(console); !watch.all_ended() && !is_late; watch.wait()) {
    check_server(bag, watch.jobs());
    if (!arguments.has("--quiet")) progress.update(watch.jobs());
    tick.within(1s);
  }
  if (!watch.all_ended()) console.notice("The wait timed out. The tasks go on.");
  return conclude(arguments, console, bag, watch.jobs());
}

}  // namespace

Command wait_command() {
  return {"wait",
          "Wait for jobs to end, and exit with 0 if all their tasks are ok",
          {{"JOB...", "", "Names or ids"},
           {"--timeout", "D", "Give up after this long, with exit status 1"},
           {"-q,--quiet", "", "Show no progress, and no report if all is ok"}},
          R"(
  taskbag wait fits
  taskbag wait fits plots --timeout 2h)",
          run};
}

}  // namespace taskbag::cli
