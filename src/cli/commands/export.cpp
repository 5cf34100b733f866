#include "cli/bag_client.h"
#include "cli/command.h"
#include "cli/export/ended_job.h"
#include "cli/output_file.h"

namespace taskbag::cli {

namespace {

Exit run(const Arguments& arguments, Console& console) {
  const bool is_trace = arguments.choice("--format", {"wfformat", "perfetto"}) == "wfformat";
  if (arguments.json()) arguments.refuse_any({"--out"}, "writes to a file, and --json to stdout. Leave one out.");
  BagClient bag(with_bag(arguments), console);
  EndedJob job{.summary = bag.find_job(arguments.text("JOB"))};
  if (job.summary.ended() == 0) {
    refuse(R"(The job "{}" has not ended. Wait for it with: {})", job.summary.name(), bag.hint("wait", job.summary));
  }
  if (is_trace && job.summary.total() == 0) {
    refuse(R"(The job "{}" has no tasks, and a WfFormat trace needs one. Export another job.)", job.summary.name());
  }
  pb::ListResults request = results_of(job.summary);
  request.set_with_commands(is_trace);
  request.set_with_parents(is_trace);
  bag.for_each_page(std::move(request), [&](pb::ResultPage& page) {
    job.directory = page.directory();
    job.policies.insert(job.policies.end(), page.policies().begin(), page.policies().end());
    for (pb::ResultPage::Row& row : *page.mutable_rows()) job.tasks.push_back(std::move(row));
  });
  const std::string document = is_trace ? wfformat_trace(job) : perfetto_timeline(job);
  if (const std::string file = arguments.text("--out", "-"); file != "-") {
    write_output(file, document);
  } else {
    console.out(document);
  }
  return Exit::ok;
}

}  // namespace

Command export_command() {
  return {"export",
          "Write a job that has ended as a WfFormat trace, or as a timeline for Perfetto",
          {{"JOB", "", "A name or an id"},
           {"--format", "wfformat|perfetto", "(default: wfformat, which plan and run --replay read)"},
           {"--out", "FILE", "Where to write it (default: stdout)"}},
          R"(
  taskbag export montage --out trace.json
  taskbag export montage --format perfetto --out timeline.json)",
          run};
}

}  // namespace taskbag::cli
