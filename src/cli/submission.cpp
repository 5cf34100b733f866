#include "cli/submission.h"

#include <algorithm>
#include <cstdlib>

#include "cli/job_names.h"
#include "workflow/http_call.h"
#include "workflow/job_settings.h"
#include "workflow/part_writer.h"
#include "workflow/reader.h"
#include "workflow/sweep.h"

namespace taskbag::cli {

namespace {

std::string variable(const std::string& entry) {
  if (entry.empty() || entry.starts_with('=')) refuse("--env needs a name, as in --env SEED=1 or --env HOME.");
  if (entry.find('=') != std::string::npos) return entry;
  const char* value = std::getenv(entry.c_str());
  if (value == nullptr) refuse("--env {0}: {0} is not set here. Export it, or write {0}=VALUE.", entry);
  return entry + "=" + value;
}

// The settings that are the same for every job of the command.
pb::JobSpec common_spec(const Arguments& arguments) {
  pb::JobSpec spec = workflow::job_settings(arguments);
  if (std::getenv("PATH") != nullptr) spec.add_env(variable("PATH"));
  for (const std::string& entry : arguments.list("--env")) spec.add_env(variable(entry));
  if (arguments.has("--webhook")) {
    pb::HttpCall& webhook = *spec.mutable_webhook();
    webhook.set_url(arguments.text("--webhook"));
    for (const std::string& header : arguments.list("--webhook-header")) webhook.add_headers(header);
    try {
      workflow::check_call(webhook);
    } catch (const Error& error) {
      refuse("--webhook: {}", error.what());
    }
  } else {
    arguments.refuse_any({"--webhook-header"}, "needs --webhook.");
  }
  return spec;
}

std::vector<std::string> command_words(const Arguments& arguments) {
  if (!arguments.has("--url")) return arguments.program;
  if (!arguments.program.empty() || arguments.has("--shell")) refuse("--url takes the place of a program. Choose one.");
  std::vector<std::string> words{arguments.text("--method"), arguments.text("--url"), arguments.text("--body")};
  std::ranges::copy(arguments.list("--header"), std::back_inserter(words));
  return words;
}

workflow::Draft draft_program(const Arguments& arguments) {
  if (arguments.has("WORKFLOW")) {
    arguments.refuse_any({"--url"}, R"(takes the place of a workflow. In one, write a step with "http:".)");
    refuse(R"("{}" stands before --, where only options belong. A file of values needs --lines or --csv.)",
           arguments.list("WORKFLOW").front());
  }
  arguments.refuse_any({"--replay", "--site", "--input-dir"}, "is for workflow files, and not for a program after --.");
  workflow::Draft draft = workflow::draft_sweep({.ranges = arguments.list("--range"),
                                                 .line_files = arguments.list("--lines"),
                                                 .csv_files = arguments.list("--csv"),
                                                 .params = arguments.list("--param"),
                                                 .shell = arguments.has("--shell"),
                                                 .nul_separated = arguments.has("--null"),
                                                 .command = command_words(arguments),
                                                 .is_call = arguments.has("--url")});
  std::error_code error;
  draft.spec.set_directory(std::filesystem::current_path(error).string());
  if (error) refuse("Cannot find the current directory: {}. Change to one that exists.", error.message());
  *draft.spec.add_policies() = workflow::default_policy(arguments);
  return draft;
}

std::vector<NewJob> draft_workflows(const Arguments& arguments, const std::function<void(workflow::Graph&)>& adjust) {
  arguments.refuse_any({"--range", "--lines", "--csv", "--param", "--shell", "--null"},
                       "needs a program after --, as in: taskbag run --range 1..3 -- echo {}.");
  const std::vector<std::string> files = arguments.list("WORKFLOW");
  if (files.size() > 1) arguments.refuse_any({"--name"}, "can name only one job, and each workflow file is a job.");
  workflow::ReadOptions options{.site = arguments.text("--site")};
  if (arguments.has("--input-dir")) options.input_directory = arguments.text("--input-dir");
  std::vector<NewJob> jobs;
  JobNames names;
  for (const std::string& file : files) {
    if (std::error_code ignored; file != "-" && !std::filesystem::exists(file, ignored)) {
      refuse(R"(There is no workflow file "{}". To run a program, put it after --.)", file);
    }
    workflow::Graph graph = workflow::read_workflow(file, options);
    if (adjust) adjust(graph);
    jobs.push_back({workflow::draft_workflow(graph, workflow::default_policy(arguments), arguments.real("--replay"))});
    pb::JobSpec& spec = jobs.back().draft.spec;
    spec.set_name(names.claim(spec.name()));
  }
  return jobs;
}

}  // namespace

std::vector<Option> job_options() {
  return {
      {"[WORKFLOW...]", "", "Workflow files, each a job. Or else a program and its arguments, after --"},
      {"--range...", "[NAME=]A..B", "A task for each number; A..B..STEP also works"},
      {"--lines...", "[NAME=]FILE", "A task for each line; - is stdin"},
      {"--csv...", "FILE", "A task for each row, with {column} for its cells"},
      {"--param...", "NAME=A,B,C", "A task for each value. Several sources give their cross product"},
      {"-0,--null", "", "--lines are separated by NUL"},
      {"--shell", "", "The words after -- are a script for /bin/sh. Values stay text"},
      {"--url", "URL", "Each task is an HTTP call to this address, in place of a program"},
      {"--method", "METHOD", "Of the calls (default: POST with a --body, and else GET)"},
      {"--header...", "NAME:VALUE", "Of the calls. ${NAME} is a variable of the task's: use that for a secret"},
      {"--body", "TEXT", "Of the calls"},
      {"--webhook", "URL", "POST the job's summary there when it ends"},
      {"--webhook-header...", "NAME:VALUE", "A header for that, with ${NAME} for a secret"},
      {"--name", "JOB", "The job's name (default: the program or the file's stem)"},
      {"-j,--slots", "N", "Local slots with no server (default: the cores); a cap on the job with one"},
      {"--resume", "", "Keep what is ok and unchanged in the newest job of this name"},
      {"--force", "", "Run every step of a workflow, also those that are up to date"},
      {"--key", "KEY", "For 24h, the same command with this key gives the same jobs, and makes no new ones"},
      {"--dry-run", "", "Print what would run, and run nothing"},
      {"--retries", "N", "Extra attempts after a failure (default: 0)"},
      {"--timeout", "D", "How long one attempt may take, such as 30s or 2h"},
      {"--timeout-retries", "N", "Extra attempts after a timeout (default: as --retries)"},
      {"--lost-retries", "N", "Extra attempts after losing the worker (default: 4)"},
      {"--max-failures", "N", "Start no more tasks once this many are not ok"},
      {"--cores", "N", "Cores for each task (default: 1)"},
      {"--memory", "SIZE", "Memory for each task, such as 4G. One that uses more is stopped"},
      {"--gpus", "N", "GPUs for each task, named in CUDA_VISIBLE_DEVICES"},
      {"--resource...", "NAME[=N]", "A named resource for each task, such as a licence"},
      {"--env...", "NAME[=VALUE]", "A variable for the tasks, beyond PATH and their worker's own"},
      {"--priority", "N", "Higher goes first (default: 0)"},
      {"--weight", "W", "Its share of the slots among jobs of its priority (default: 1)"},
      {"--at", "TIME", "Start no earlier: RFC 3339, seconds since the epoch, or +30s"},
      {"--expires", "TIME", "Cancel what has not started by then"},
      {"--on", "WORKER", "Run only on the worker of this name"},
      {"--lifetime", "D", "Forget the job this long after its end (default: never)"},
      {"--replay", "SCALE", "Run each task of a workflow as a sleep of its runtime times SCALE"},
      {"--site", "NAME", "The Pegasus site whose programs and files to prefer"},
      {"--input-dir", "DIR", "Where to look first for a Pegasus workflow's inputs"},
  };
}

std::vector<NewJob> draft_jobs(const Arguments& arguments, Console& console,
                               const std::function<void(workflow::Graph&)>& adjust) {
  std::vector<NewJob> jobs;
  try {
    if (arguments.has("--force"))
      arguments.refuse_any({"--resume"}, "keeps results, and --force keeps none. Choose one.");
    const pb::JobSpec common = common_spec(arguments);
    if (!arguments.has("--url")) arguments.refuse_any({"--method", "--header", "--body"}, "needs --url.");
    if (arguments.program.empty() && arguments.has("WORKFLOW") && !arguments.has("--url")) {
      jobs = draft_workflows(arguments, adjust);
    } else {
      jobs.push_back({draft_program(arguments)});
    }
    for (NewJob& job : jobs) {
      if (common.has_webhook()) job.draft.spec.clear_webhook();  // The file's headers are for its own address.
      job.draft.spec.MergeFrom(common);
      job.draft.spec.set_name(arguments.text("--name", job.draft.spec.name()));
      for (const std::string& warning : job.draft.warnings) console.notice(warning);
    }
  } catch (const Error& error) {
    const std::string_view message = error.what();
    refuse("{}{} Nothing was run.", message, message.ends_with('.') || message.ends_with('?') ? "" : ".");
  }
  return jobs;
}

bag::Job as_job(const workflow::Draft& draft) {
  pb::Record::AddTasks record;
  *record.mutable_spec() = draft.spec;
  record.mutable_parts()->Add(draft.parts.begin(), draft.parts.end());
  bag::Job job(JobId{});
  job.add_tasks(std::move(record), {});
  return job;
}

std::size_t append_step(pb::Tasks& part, const bag::Job& job, TaskIndex task, const pb::Step& step) {
  std::size_t bytes = workflow::append(*part.mutable_steps(), step.SerializeAsString());
  bytes += workflow::append(*part.mutable_policies(), job.tasks().policy(task));
  bytes += workflow::append(*part.mutable_parent_counts(), job.tasks().parents(task).size());
  for (const TaskIndex parent : job.tasks().parents(task)) bytes += workflow::append(*part.mutable_parents(), parent);
  if (const auto estimate = job.tasks().estimate(task)) {
    part.add_estimates(*estimate);
    bytes += sizeof(float);
  }
  return bytes;
}

std::uint64_t submit(BagClient& bag, std::vector<NewJob>& jobs, pb::Request request) {
  std::vector<pb::Tasks> parts;
  for (NewJob& job : jobs) {
    workflow::stage_inputs(job.draft.staged_inputs);
    pb::Submit::Job& entry = *request.mutable_submit()->add_jobs();
    *entry.mutable_spec() = job.draft.spec;
    entry.set_parts(job.draft.parts.size());
    std::ranges::move(job.draft.parts, std::back_inserter(parts));
  }
  return bag.call(std::move(request), std::move(parts)).number();
}

}  // namespace taskbag::cli
