#include "cli/plan/plan_run.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>

#include "cli/foreground.h"
#include "cli/plan/choices.h"
#include "cli/plan/comparison.h"
#include "cli/plan/planned_jobs.h"
#include "cli/plan/steward.h"
#include "cli/provider_options.h"
#include "cli/resume.h"
#include "os/clock.h"
#include "os/text.h"
#include "view/job_view.h"

namespace taskbag::cli {

namespace {

constexpr double least_scale = 1e-6;
constexpr double most_scale = 1000;

Hires::Terms read_terms(const Arguments& arguments, const SavedPlan& plan) {
  Hires::Terms terms{.scale = arguments.real("--replay").value_or(1),
                     .is_replay = arguments.has("--replay"),
                     .is_local = !arguments.has("--start") && !arguments.has("--stop")};
  if (terms.scale < least_scale || terms.scale > most_scale) {
    refuse("With --plan, --replay must be from 0.000001 to {}, so that times can be scaled back.", most_scale);
  }
  if (arguments.has("--overspend")) {
    arguments.refuse_any({"--budget"}, "sets a budget, and --overspend lifts it. Choose one.");
  } else {
    terms.limits.budget = arguments.real("--budget").value_or(plan.budget.value_or(terms.limits.budget));
  }
  return terms;
}

// Whether a slight delay on some machines would add more than a tenth to the bill.
bool is_on_edge(const SavedPlan& plan, const Hires::Terms& terms) {
  const auto delay = planner::round_up(100 / terms.scale);
  double money = 0;
  for (const planner::Schedule::Machine& machine : plan.machines) {
    const planner::MachineType& type = plan.types[machine.type];
    if (type.quantum > delay) money += type.bill(machine.released - machine.rented + delay) - machine.money;
  }
  return money > plan.score.money / 10;
}

void introduce(const SavedPlan& plan, const Hires::Terms& terms, Console& console) {
  const double budget = terms.limits.budget;
  console.say(fmt::format("Plan {} of {} takes {} and costs {}, on {}{}. {}\n", plan.number, plan.file,
                          time_text(plan.score.makespan), money_text(plan.score.money),
                          os::counted(plan.machines.size(), "machine"), terms.is_local ? " played by this one" : "",
                          std::isfinite(budget) ? "The budget is " + money_text(budget) + "."
                                                : "There is no budget, so nothing limits what delays may cost."));
  if (is_on_edge(plan, terms)) {
    console.notice("A slight delay would begin further billing quanta. Plan with a larger --margin.");
  }
}

// A terminal that closes must not leave machines rented. It may signal twice, and a second SIGTERM would not wait.
void terminate_once(int signal) {
  static_cast<void>(std::signal(signal, SIG_IGN));
  ::kill(::getpid(), SIGTERM);
}

std::string release_hint(const Arguments& arguments, BagClient& bag) {
  return bag.hint("run") + " --release" +
         (arguments.has("--stop") ? " --stop " + shell_word(arguments.text("--stop")) : "");
}

}  // namespace

std::vector<Option> plan_run_options() {
  std::vector<Option> options{
      {"--plan", "FILE", "Run a plan from `taskbag plan --out`, on machines that --start rents (default: local ones)"},
      {"--pick", "N", "Which of its plans (default: the file's pick)"},
      {"--budget", "MONEY", "Never rent for more than this (default: the file's budget, or else no limit)"},
      {"--overspend", "", "Finish the work even past the file's budget"},
      {"--release", "", "Only stop the machines that a killed `run --plan` has left. Takes that run's --stop"}};
  std::ranges::copy_if(provider_options(), std::back_inserter(options),
                       [](const Option& option) { return option.key() != "--list"; });
  return options;
}

Exit run_plan(const Arguments& arguments, Console& console, const std::string& sequel) {
  if (arguments.has("WORKFLOW") || !arguments.program.empty()) {
    refuse("--plan runs the workflows that its file names. Give no others, and no program.");
  }
  arguments.refuse_any({"--url", "--slots", "--provide", "--share", "--on", "--at", "--priority", "--weight", "--cores",
                        "--memory", "--gpus", "--site", "--key"},
                       "does not go with --plan, which says what runs where and when.");
  const SavedPlan plan = read_saved_plan(arguments.text("--plan"), arguments.integer("--pick", 1));
  Hires::Terms terms = read_terms(arguments, plan);
  std::vector<NewJob> jobs = draft_planned_jobs(arguments, console, plan);
  if (!arguments.has("--quiet")) introduce(plan, terms, console);
  if (arguments.has("--dry-run")) return dry_run(arguments, console, std::move(jobs));
  const fleet::Source source = chosen_source(arguments, terms.is_local ? "local" : "command");

  BagClient bag(arguments, console);
  if (bag.has_daemon()) bag.host().abstain();
  release_leftovers(bag, source, console);
  resume(arguments, console, bag, jobs);
  const bool keeps_any = !std::ranges::all_of(jobs, &bag::IdSet::empty, &NewJob::kept);
  const Spending spending(bag, jobs.front().draft.spec.name(), keeps_any || arguments.has("--resume"), terms.is_local);
  terms.spent = spending.earlier();
  if (terms.spent > 0 && std::isfinite(terms.limits.budget))
    console.notice(fmt::format("Earlier runs have spent {} of the budget.", money_text(terms.spent)));
  if (!keeps_any && !terms.limits.is_affordable({.money = terms.spent + plan.score.money})) {
    console.notice(
        fmt::format("The plan costs {}, which would overrun the budget of {}, so nothing was rented. Pick a "
                    "cheaper plan, raise --budget, or lift it with --overspend.",
                    money_text(plan.score.money), money_text(terms.limits.budget)));
    return Exit::not_ok;
  }

  if (std::signal(SIGHUP, terminate_once) == SIG_IGN) static_cast<void>(std::signal(SIGHUP, SIG_IGN));  // Under nohup.
  const SavedPlan rest = rest_of(plan, jobs);
  Steward steward(bag, console, source, rest, jobs, terms, spending);
  place_tasks(rest, steward.run(), jobs);
  const auto sum_up = [&](const std::vector<pb::JobSummary>& ended, Json& document) {
    steward.finish(all_ok(ended));
    const Comparison comparison(plan, steward.hires(), ended, terms);
    document.set("plan", comparison.json());
    if (!arguments.has("--quiet")) console.say(comparison.text());
    if (!steward.hires().halt().empty()) {
      console.notice(fmt::format("The plan was stopped: {}. Go on with: {}", steward.hires().halt(), sequel));
    }
    if (steward.hires().is_out_of_money()) {
      console.notice("What is spent still counts then. Raise --budget, or lift it with --overspend.");
    }
    if (steward.has_left_machines()) console.notice("Release what is left with: " + release_hint(arguments, bag));
  };
  const Exit exit = attend(arguments, console, bag, [&] {
    Started started{.sequel = sequel, .may_have_webhooks = false, .sum_up = sum_up};
    for (const NewJob& job : jobs) {
      started.jobs.push_back({.done_before = job.kept});
      started.may_have_webhooks |= job.draft.spec.has_webhook();
    }
    std::uint64_t id = submit(bag, jobs);
    steward.begin(id, os::uptime());
    for (ForegroundJob& job : started.jobs) job.id = id++;
    return started;
  });
  steward.finish();
  return exit == Exit::ok && steward.has_left_machines() ? Exit::not_ok : exit;
}

Exit release_machines(const Arguments& arguments, Console& console) {
  if (arguments.has("WORKFLOW") || arguments.has("--plan") || arguments.has("--dry-run") ||
      !arguments.program.empty()) {
    refuse("--release only stops machines. Give it no plan, workflow, program or --dry-run.");
  }
  if (!bag_exists(arguments)) refuse("{} holds no bag. Name the right one with --dir.", bag_name(arguments));
  // No worker is started, so neither a way to start one nor its key need be there.
  Arguments stopping = arguments;
  stopping.values["--dry-run"];
  if (arguments.has("--stop")) stopping.values["--start"] = {"false"};
  const fleet::Source source = chosen_source(stopping, arguments.has("--stop") ? "command" : "local");
  BagClient bag(arguments, console);
  if (!release_leftovers(bag, source, console)) return Exit::not_ok;
  console.say("No machine is left from a plan that has ended.\n");
  return Exit::ok;
}

}  // namespace taskbag::cli
