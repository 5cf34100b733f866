#include "cli/bag_client.h"
#include "cli/command.h"
#include "cli/export/exporter.h"
#include "cli/output_file.h"

namespace taskbag::cli {

namespace {

Exit run(const Arguments& arguments, Console& console) {
  const bool is_trace = arguments.choice("--format", {"wfformat", "perfetto"}) == "wfformat";
  if (arguments.json()) arguments.refuse_any({"--out"}, "writes to a file, and --json to stdout. Leave one out.");
  BagClient bag(with_bag(arguments), console);
  const pb::JobSummary job = bag.find_job(arguments.text("JOB"));
  if (job.ended() == 0) {
    refuse(R"(The job "{}" has not ended. Wait for it with: {})", job.name(), bag.hint("wait", job));
  }
  if (is_trace && job.total() == 0) {
    refuse(R"(The job "{}" has no tasks, and a WfFormat trace needs one. Export another job.)", job.name());
  }
  pb::ListResults request = results_of(job);
  request.set_with_commands(is_trace);
  request.set_with_parents(is_trace);
  const std::unique_ptr<Exporter> exporter = is_trace ? wfformat_trace() : perfetto_timeline();
  bag.for_each_page(std::move(request), [&](pb::ResultPage& page) { exporter->add(page); });
  const std::string document = exporter->document(job);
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
