#include <algorithm>

#include "cli/command.h"
#include "cli/report.h"
#include "cli/reruns.h"
#include "cli/webhook.h"
#include "os/text.h"
#include "view/job_view.h"
#include "view/layout.h"

namespace taskbag::cli {

namespace {

constexpr int examples_per_state = 3;

// Empty for a sweep's row, an added task and one that was kept.
std::string why_run(const pb::ResultPage::Row& row) {
  const pb::Step& step = row.step();
  const bool is_plain =
      step.command().outputs().empty() && step.id().find_first_not_of("0123456789") == std::string::npos;
  if (step.why_run().empty() &&
      (is_plain || step.command().has_sleep() || !step.command().directory().empty() || row.result().origin_job() != 0))
    return {};
  return why_it_runs(step);
}

Json reason_json(const pb::ResultPage::Row& row) {
  return task_json(row)
      .set("reason", row.reason().empty() ? Json() : Json(row.reason()))
      .set("why_run", why_run(row).empty() ? Json() : Json(why_run(row)))
      .set("stderr", row.result().tail());
}

std::string task_in_words(const pb::ResultPage::Row& row) {
  const pb::Result& result = row.result();
  std::string text = fmt::format("{}: {}\n", task_label(row.step()), state_name(result.state()));
  if (!row.reason().empty()) text += "  " + row.reason() + "\n";
  if (!row.step().command().has_sleep())
    text += "  Command: " + printable(command_in_words(row.step().command()), 2000) + "\n";
  if (const std::string why = why_run(row); !why.empty()) text += "  Why it runs: " + printable(why, 1000) + "\n";
  if (result.added() > 0) text += fmt::format("  It added {}.\n", os::counted(result.added(), "task"));
  if (result.origin_job() != 0)
    text += fmt::format("  It was unchanged, so its result was kept from job {}.\n", result.origin_job());
  if (result.ended() != 0) {
    text += fmt::format("  Attempt {} ran on \"{}\" for {}.\n", result.attempt(), result.worker(),
                        os::format_duration(Duration(result.ended() - result.started())));
  }
  if (const std::string cause = cause_in_words(result); !cause.empty())
    text += "  Cause: " + printable(cause, 1000) + "\n";
  return text + stderr_excerpt(result, "    ");
}

std::vector<pb::ResultPage::Row> examples(BagClient& bag, const pb::JobSummary& job,
                                          std::initializer_list<pb::State> states) {
  std::vector<pb::ResultPage::Row> rows;
  for (const pb::State state : states)
    std::ranges::move(bag.first_tasks(job, state, examples_per_state), std::back_inserter(rows));
  return rows;
}

Exit run(const Arguments& arguments, Console& console) {
  BagClient bag(with_bag(arguments), console);
  const pb::JobSummary job = bag.find_job(arguments.text("JOB"));
  if (arguments.has("TASK")) {
    const pb::ResultPage::Row row = bag.find_task(job, arguments.text("TASK"));
    console.out(arguments.json() ? reason_json(row).line() : task_in_words(row));
  } else if (arguments.json()) {
    Json tasks = Json::array();
    for (const auto& row : examples(
             bag, job, {pb::FAILED, pb::TIMED_OUT, pb::LOST, pb::BLOCKED, pb::CANCELLED, pb::RUNNING, pb::WAITING})) {
      tasks.add(reason_json(row));
    }
    console.out(jobs_json({&job, 1}).set("tasks", tasks).line());
  } else {
    console.out(closing_report(bag, job) + webhook_in_words(bag, job));
    const auto rows = examples(bag, job, {pb::RUNNING, pb::WAITING, pb::BLOCKED});
    if (!rows.empty()) console.out("\n");
    for (const auto& row : rows) console.out(fmt::format("{}: {}\n", task_label(row.step()), row.reason()));
  }
  return Exit::ok;
}

}  // namespace

Command why_command() {
  return {"why",
          "Explain why a job or a task is waiting, runs again, or is not ok",
          {{"JOB", "", "A name or an id"}, {"[TASK]", "", "A row number, or a workflow's task id"}},
          R"(
  taskbag why fits
  taskbag why fits 17)",
          run};
}

}  // namespace taskbag::cli
