#include "cli/foreground.h"

#include <deque>

#include "cli/interruptions.h"
#include "cli/job_watch.h"
#include "cli/progress_line.h"
#include "cli/report.h"
#include "cli/task_output.h"
#include "cli/webhook.h"
#include "view/job_view.h"

namespace taskbag::cli {

namespace {

using namespace std::chrono_literals;

class Foreground {
 public:
  Foreground(const Arguments& arguments, Console& console, BagClient& bag, const std::function<Started()>& start)
      : console_(console),
        bag_(bag),
        is_quiet_(arguments.has("--quiet")),
        interruptions_(console, bag),
        tick_(bag.loop(), [this] { watch_->wake(); }) {
    Started started = start();
    for (ForegroundJob& job : started.jobs) {
      ids_.push_back(job.id);
      if (arguments.json()) continue;
      pb::ReadLog request;
      request.set_job(job.id);
      outputs_.emplace_back(
          bag, request, [&console](const pb::Output& chunk) { print_chunk(console, chunk); },
          TaskOutput::Options{.skipped = std::move(job.done_before), .keep_order = arguments.has("--keep-order")});
      if (job.is_live) outputs_.back().follow(0);
    }
    keeps_order_ = arguments.has("--keep-order");
    sum_up_ = std::move(started.sum_up);
    may_have_webhooks_ = started.may_have_webhooks;
    interruptions_.apply_to(ids_, std::move(started.sequel));
    watch_.emplace(bag, ids_, !outputs_.empty());
  }

  const std::vector<pb::JobSummary>& follow() {
    ProgressLine progress(console_);
    for (bool is_over = false; !is_over;) {
      watch_->wait();
      is_over = watch_->all_ended();  // Printing runs the loop, so this must be known first.
      tell_of_lost_server();
      print_output();
      if (!is_quiet_) progress.update(watch_->jobs());
      tick_.within(1s);
    }
    tick_.cancel();
    return watch_->jobs();
  }

  std::optional<Exit> verdict() const { return interruptions_.any() ? Exit::interrupted : verdict_; }
  bool may_have_webhooks() const { return may_have_webhooks_; }
  const SumUp& sum_up() const { return sum_up_; }

 private:
  void tell_of_lost_server() {
    const bool is_lost = bag_.has_daemon() && !bag_.session().connected();
    if (is_lost && !server_was_lost_) console_.notice("Lost the server. The tasks go on. Waiting for it to come back.");
    server_was_lost_ = is_lost;
  }

  void print_output() {
    try {
      for (std::size_t job = 0; job < outputs_.size(); ++job) {
        const bool has_ended = watch_->jobs()[job].ended() != 0;
        outputs_[job].add_ended(watch_->take_ended(job));
        if (keeps_order_ && !has_ended) break;
      }
      console_.flush();
    } catch (const OutputFailed& failure) {
      outputs_.clear();
      verdict_ = failure.reader_is_gone ? Exit::output_closed : Exit::not_ok;
      if (failure.reader_is_gone) return cancel_jobs(bag_.session(), ids_, false);
      console_.notice(fmt::format("{}. The tasks go on. Read their output with: {}", failure.what(),
                                  bag_.hint("log", watch_->jobs().front())));
    }
  }

  Console& console_;
  BagClient& bag_;
  const bool is_quiet_;
  bool keeps_order_ = false;
  bool may_have_webhooks_ = false;
  SumUp sum_up_;
  bool server_was_lost_ = false;
  std::optional<Exit> verdict_;  // It overrides the jobs' own.
  std::vector<std::uint64_t> ids_;
  std::deque<TaskOutput> outputs_;
  Interruptions interruptions_;
  net::Timer tick_;
  std::optional<JobWatch> watch_;
};

}  // namespace

std::vector<Option> foreground_options() {
  return {{"--provide...", "NAME=N", "With no server: what this machine has, such as licence=2, gpus=1 or memory=8G"},
          {"-k,--keep-order", "", "Print the tasks' output in input order"},
          {"-q,--quiet", "", "Show no progress, and no report if all is ok"}};
}

Exit attend(const Arguments& arguments, Console& console, BagClient& bag, const std::function<Started()>& start) {
  std::optional<Foreground> foreground(std::in_place, arguments, console, bag, start);
  const std::vector<pb::JobSummary> ended = foreground->follow();
  Exit exit = Exit::output_closed;
  if (foreground->verdict() != Exit::output_closed)
    exit = conclude(arguments, console, bag, ended, foreground->sum_up());
  exit = foreground->verdict().value_or(exit);
  if (!foreground->may_have_webhooks()) return exit;
  foreground.reset();  // From here on Ctrl-C just ends the command.
  see_webhooks_off(console, bag, ended, arguments.has("--quiet"));
  return exit;
}

Exit conclude(const Arguments& arguments, Console& console, BagClient& bag, const std::vector<pb::JobSummary>& jobs,
              const SumUp& sum_up) {
  for (const pb::JobSummary& job : jobs) {
    if (!arguments.has("--quiet") || !all_ok({&job, 1})) console.say(closing_report(bag, job));
  }
  Json document = jobs_json(jobs);
  if (sum_up) sum_up(jobs, document);
  if (arguments.json()) console.out(document.line());
  return all_ok(jobs) ? Exit::ok : Exit::not_ok;
}

}  // namespace taskbag::cli
