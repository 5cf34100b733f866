#include "cli/command.h"
#include "cli/job_watch.h"
#include "cli/task_output.h"
#include "os/text.h"
#include "view/json.h"

namespace taskbag::cli {

namespace {

bag::IdSet ids(bag::Range range) {
  bag::IdSet set;
  set.add(range);
  return set;
}

bool is_stored(BagClient& bag, std::uint64_t job) {
  pb::Request request;
  request.mutable_list_jobs()->set_before(job + 1);
  request.mutable_list_jobs()->set_limit(1);
  const pb::Reply reply = bag.call(std::move(request));
  return !reply.jobs().jobs().empty() && reply.jobs().jobs(0).id() == job;
}

// The output of a task that --resume kept belongs to the job that ran it.
void tell_of_forgotten_output(BagClient& bag, Console& console, const pb::JobSummary& job, const std::string& task_id) {
  if (job.kept() == 0) return;
  pb::ListResults request = results_of(job, {pb::OK});
  if (!task_id.empty()) request.set_task_id(task_id);
  std::map<std::uint64_t, std::uint64_t> kept_from;
  bag.for_each_result(std::move(request),
                      [&](const pb::ResultPage::Row& row) { ++kept_from[row.result().origin_job()]; });
  for (const auto& [origin, tasks] : kept_from) {
    if (origin == 0 || is_stored(bag, origin)) continue;
    console.notice(fmt::format("The output of {} was forgotten with job {}, where it was written.",
                               os::counted(tasks, "kept task"), origin));
  }
}

// Until all of `wanted` have ended. It stays with one running task at a time, so that none is mixed with another.
void follow(BagClient& bag, Console& console, const pb::JobSummary& job, bag::IdSet wanted, TaskOutput& output) {
  if (bag.has_daemon()) bag.host().abstain();
  JobWatch watch(bag, {job.id()}, true);
  if (wanted.size() == 1) output.follow(static_cast<TaskIndex>(wanted.front()));
  while (!wanted.empty()) {
    watch.wait();
    const bag::IdSet ended = watch.take_ended(0);
    wanted.remove(ended);
    output.add_ended(ended);
    console.flush();
    if (wanted.empty()) return;
    check_server(bag, watch.jobs());
    if (output.is_following()) continue;
    for (const pb::ResultPage::Row& row : bag.first_tasks(job, pb::RUNNING, 1)) {
      output.follow(row.result().task());
      watch.wake();
    }
  }
}

Exit run(const Arguments& arguments, Console& console) {
  const auto attempt = arguments.integer("--attempt", 1);
  BagClient bag(with_bag(arguments), console);
  const pb::JobSummary job = bag.find_job(arguments.text("JOB"));
  bag::IdSet wanted = ids({0, job.total()});
  bag::IdSet skipped;
  std::uint32_t attempts = 0;
  if (arguments.has("TASK")) {
    const pb::Result result = bag.find_task(job, arguments.text("TASK")).result();
    attempts = result.attempt();
    if (attempt > attempts && !arguments.has("--follow")) {
      throw Error(ErrorCode::unknown_name, fmt::format("That task has had {}.", os::counted(attempts, "attempt")));
    }
    skipped = std::exchange(wanted, ids(bag::Range::of(result.task())));
    skipped.remove(wanted);
  }
  tell_of_forgotten_output(bag, console, job, arguments.text("TASK"));
  pb::ReadLog request;
  request.set_job(job.id());
  request.set_attempt(attempt.value_or(0));
  request.set_all_attempts(!attempt && (wanted.size() == 1 || arguments.has("--follow") || arguments.has("--all")));

  std::optional<std::pair<TaskIndex, std::uint32_t>> current;
  const auto print = [&](const pb::Output& chunk) {
    const auto before = std::exchange(current, std::pair(chunk.task(), chunk.attempt()));
    if (arguments.json()) {
      Json entry = Json::object();
      entry.set("row", chunk.task() + 1)
          .set("attempt", chunk.attempt())
          .set("stream", chunk.is_stderr() ? "stderr" : "stdout");
      return console.out((before ? ", " : "") + entry.set("text", chunk.data()).text());
    }
    const bool is_one_of_several = arguments.has("--all") || std::max(attempts, chunk.attempt()) > 1;
    if (before != current && request.all_attempts() && is_one_of_several) {
      console.flush();
      console.notice(fmt::format("row {}, attempt {}", chunk.task() + 1, chunk.attempt()));
    }
    print_chunk(console, chunk);
  };
  TaskOutput output(bag, request, print, {.skipped = std::move(skipped)});
  if (arguments.json()) console.out(R"({"output": [)");
  arguments.has("--follow") ? follow(bag, console, job, std::move(wanted), output)
                            : output.add_ended(std::move(wanted));
  if (arguments.json()) console.out("]}\n");
  return bag.missed_output() ? Exit::no_server : Exit::ok;
}

}  // namespace

Command log_command() {
  return {"log",
          "Print what tasks wrote to stdout and stderr\n"
          "For one task, every attempt. For a job, the last attempt of each task, in input order.",
          {{"JOB", "", "A name or an id"},
           {"[TASK]", "", "A row number, or a workflow's task id"},
           {"--attempt", "N", "Only this attempt"},
           {"-a,--all", "", "Every attempt of each task"},
           {"-f,--follow", "", "Go on printing until the end"}},
          R"(
  taskbag log fits > all-output.txt
  taskbag log fits 17 --attempt 1
  taskbag log word-count 'split[text=harbour]' --follow)",
          run};
}

}  // namespace taskbag::cli
