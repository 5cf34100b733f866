#include <algorithm>

#include "cli/foreground.h"
#include "cli/local_worker.h"
#include "cli/plan/plan_run.h"
#include "cli/resource_options.h"
#include "cli/resume.h"
#include "cli/submit_key.h"
#include "os/host.h"
#include "view/layout.h"

namespace taskbag::cli {

namespace {

// Such input is used up, so the same command would not make the same job again.
bool reads_a_stream(const Arguments& arguments) {
  const auto is_stream = [](const std::string& source) {
    const std::string path = source.substr(source.find('=') + 1);
    std::error_code ignored;
    return path == "-" || path == "/dev/stdin" || std::filesystem::is_fifo(path, ignored);
  };
  return std::ranges::any_of(arguments.list("--lines"), is_stream) ||
         std::ranges::any_of(arguments.list("--csv"), is_stream);
}

std::string resuming_command(const Arguments& arguments) {
  std::vector<std::string> words = arguments.words;
  if (arguments.has("--force")) words.erase(std::ranges::find(words, "--force"));
  if (!arguments.has("--resume")) words.insert(std::ranges::find(words, "--"), "--resume");
  return shell_line(words);
}

bool is_one_attempt(const workflow::Draft& draft) {
  return draft.parts.size() == 1 && draft.parts.front().count() == 1 && draft.spec.policies(0).retries() == 0 &&
         draft.spec.timeout_retries() == 0;
}

// A command that serves the bag while nothing runs, such as `taskbag dashboard`, is asked to make way.
bool comes_to_serve(BagClient& bag) {
  if (bag.host().is_serving()) return true;
  pb::Request list;
  list.mutable_list_workers();
  if (bag.has_daemon() || !bag.call(list).workers().workers().empty()) return false;
  pb::Request hand_over;
  hand_over.mutable_hand_over();
  bag.call(hand_over);
  bag.call(list);  // The next server answers this.
  return bag.host().is_serving();
}

Exit run(const Arguments& arguments, Console& console) {
  if (arguments.has("--release")) return release_machines(arguments, console);
  if (arguments.has("--plan")) return run_plan(arguments, console, resuming_command(arguments));
  for (const Option& option : plan_run_options()) arguments.refuse_any({option.key()}, "needs --plan.");
  std::vector<NewJob> jobs = draft_jobs(arguments, console);
  const bag::Resources resources = offered_resources(arguments);
  if (arguments.has("--dry-run")) return dry_run(arguments, console, std::move(jobs));

  BagClient bag(arguments, console);
  if (arguments.has("--share") && !comes_to_serve(bag)) {
    refuse("--share is for whoever serves the bag, and another taskbag does. Nothing was run.");
  }
  std::optional<LocalWorker> worker;
  if (bag.has_daemon()) {
    bag.host().abstain();
  } else {
    if (arguments.text("--on", os::host_name()) != os::host_name()) {
      refuse(R"(There is no server, and so no worker "{}". Nothing was run.)", arguments.text("--on"));
    }
    for (const NewJob& job : jobs) check_fit(job.draft.spec.policies(), resources);
    worker.emplace(bag, resources);
  }
  const SubmitKey key(arguments, jobs);
  const std::optional<std::uint64_t> earlier = key.find(bag, console);
  if (!earlier) resume(arguments, console, bag, jobs);

  std::vector<ForegroundJob> foreground;
  for (NewJob& job : jobs) {
    const bool is_live = worker && jobs.size() == 1 && job.kept.empty() && is_one_attempt(job.draft);
    foreground.push_back({.done_before = std::move(job.kept), .is_live = is_live});
    if (!worker) continue;
    job.draft.spec.set_owner(number(worker->id()));
    job.draft.spec.clear_max_running();
  }
  return attend(arguments, console, bag, [&] {
    pb::JobSummary first;
    first.set_name(jobs.front().draft.spec.name());
    first.set_id(earlier ? *earlier : submit(bag, jobs, key.request()));
    for (std::uint64_t id = first.id(); ForegroundJob & job : foreground) job.id = id++;
    const bool is_one_off = reads_a_stream(arguments) || arguments.has("--key");
    return Started{std::move(foreground), is_one_off ? bag.retry_hint(first) : resuming_command(arguments),
                   std::ranges::any_of(jobs, [](const NewJob& job) { return job.draft.spec.has_webhook(); })};
  });
}

}  // namespace

Command run_command() {
  std::vector<Option> options = job_options();
  std::ranges::copy(foreground_options(), std::back_inserter(options));
  options.push_back(sharing_option());
  std::ranges::copy(plan_run_options(), std::back_inserter(options));
  return {"run",
          "Run a program for each of many values, or workflows, and wait for the end\n"
          "{} stands for the number or the line, and {name} for a column. Write {{name}} for the braces themselves.",
          options,
          R"(
  taskbag run --range 1..100 -- ./simulate --seed {}
  find . -name '*.log' | taskbag run --lines - -j 8 -- gzip {}
  taskbag run --csv runs.csv --retries 2 --resume -- ./fit {sample} --alpha {alpha}
  taskbag run --param size=10,100 --range seed=1..5 --shell -- './gen {size} {seed} > {size}-{seed}.txt'
  taskbag run --lines ids.txt --retries 3 --url 'https://example.org/items/{}' --header 'X-Key: ${KEY}' --env KEY
  taskbag run word-count.yaml --webhook https://example.org/done
  taskbag run --plan plans.json --pick 2 --replay 0.01)",
          run,
          true};
}

}  // namespace taskbag::cli
