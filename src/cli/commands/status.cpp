#include <algorithm>

#include "cli/bag_client.h"
#include "cli/command.h"
#include "os/clock.h"
#include "os/text.h"
#include "view/job_view.h"
#include "view/layout.h"

namespace taskbag::cli {

namespace {

constexpr std::uint32_t jobs_shown = 20;

// Newest first. With a limit, it gives one more if there are more.
std::vector<pb::JobSummary> list_jobs(BagClient& bag, std::uint32_t limit) {
  std::vector<pb::JobSummary> jobs;
  for (bool more = true; more;) {
    pb::Request request;
    request.mutable_list_jobs()->set_before(jobs.empty() ? 0 : jobs.back().id());
    request.mutable_list_jobs()->set_limit(limit == 0 ? 0 : limit + 1);
    const pb::Reply reply = bag.call(std::move(request));
    jobs.insert(jobs.end(), reply.jobs().jobs().begin(), reply.jobs().jobs().end());
    more = reply.jobs().more() && limit == 0;
  }
  return jobs;
}

std::string time_left(const pb::JobSummary& job) {
  if (job.ended() != 0) return "";
  if (job.projected_end() == 0) return "?";
  return os::format_duration(
      std::chrono::ceil<std::chrono::seconds>(std::max(from_micros(job.projected_end()) - os::now(), Duration(1))));
}

std::string jobs_table(std::span<const pb::JobSummary> jobs) {
  std::vector<Row> rows{{"ID", "JOB", "SUBMITTED", "TIME", "TASKS", "SHARE", "ENDS IN", "STATES"}};
  std::string notes;
  for (const pb::JobSummary& job : jobs) {
    rows.push_back({std::to_string(job.id()), job.name(), os::format_time(from_micros(job.submitted())),
                    os::format_duration(time_taken(job)), os::with_commas(job.total()),
                    job.ended() == 0 ? fmt::format("{:.0f}%", 100 * job.share()) : "", time_left(job),
                    counts_in_words(job)});
    for (const std::string& note : job.notes()) notes += fmt::format("{}: {}\n", job.name(), note);
  }
  return table(rows) + (notes.empty() ? "" : "\n" + notes);
}

Exit run(const Arguments& arguments, Console& console) {
  const bool is_cut =
      !arguments.has("JOB") && !arguments.has("--all") && !arguments.has("--names") && !arguments.json();
  std::vector<pb::JobSummary> jobs;
  std::string footnote;
  if (arguments.has("JOB") || bag_exists(arguments)) {
    BagClient bag(with_bag(arguments), console);
    jobs = arguments.has("JOB") ? bag.find_jobs(arguments.list("JOB")) : list_jobs(bag, is_cut ? jobs_shown : 0);
    const auto needs_server = [](const pb::JobSummary& job) { return job.ended() == 0 && !job.is_owned(); };
    if (!bag.has_daemon() && std::ranges::any_of(jobs, needs_server)) {
      footnote = "No server is running. Start one with: " + bag.hint("server");
    }
  }
  if (arguments.json()) {
    console.out(jobs_json(jobs).line());
  } else if (arguments.has("--names")) {
    for (const pb::JobSummary& job : jobs) console.out(job.name() + "\n");
  } else if (jobs.empty()) {
    footnote = fmt::format("There are no jobs in {}.", bag_name(arguments));
  } else if (is_cut && jobs.size() > jobs_shown) {
    console.out(jobs_table(std::span(jobs).first(jobs_shown)) + "Older jobs are left out. List them with --all.\n");
  } else {
    console.out(jobs_table(jobs));
  }
  console.flush();
  if (!footnote.empty()) console.notice(footnote);
  return Exit::ok;
}

}  // namespace

Command status_command() {
  return {"status",
          "Show how jobs stand, newest first",
          {{"[JOB...]", "", "Names or ids (default: the newest jobs)"},
           {"-a,--all", "", "List every job"},
           {"--names", "", "Print only the names"}},
          R"(
  taskbag status
  taskbag status fits --json)",
          run};
}

}  // namespace taskbag::cli
