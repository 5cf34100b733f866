#include <unistd.h>

#include <filesystem>
#include <utility>

#include "cli/command.h"
#include "cli/output_file.h"
#include "cli/plan/choices.h"
#include "cli/plan/page.h"
#include "cli/plan/plan_file.h"
#include "os/text.h"
#include "planner/machines_file.h"
#include "view/json.h"

namespace taskbag::cli {

namespace {

namespace fs = std::filesystem;

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  const auto resolved = [&](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  };
  return fs::equivalent(a, b, ignored) || (!resolved(a).empty() && resolved(a) == resolved(b));
}

// Finds what would stop the write before the search is paid for, and changes nothing.
void check_outputs(const Arguments& arguments, std::vector<std::string> taken) {
  for (const std::string_view option : {"--out", "--html"}) {
    if (!arguments.has(option)) continue;
    const fs::path file = arguments.text(option);
    std::error_code ignored;
    if (!file.has_filename() || file == "-" || fs::is_directory(file, ignored)) {
      refuse(R"({} needs the name of a file, and "{}" is none.)", option, file.native());
    }
    for (const std::string& other : taken) {
      if (is_same_file(file, other))
        refuse("{} would overwrite {}, which this command uses. Name another file.", option, other);
    }
    const fs::path needed = fs::exists(file, ignored) ? file : file.parent_path() / ".";
    if (::access(needed.c_str(), W_OK) != 0) {
      refuse("{} cannot write {}: {}. Name another file.", option, file.native(),
             std::generic_category().message(errno));
    }
    taken.push_back(file);
  }
}

std::size_t chosen_plan(std::optional<std::int64_t> number, std::span<const planner::Schedule> plans) {
  if (plans.empty()) return 0;
  if (!number) return best_balance(plans);
  if (std::cmp_greater(*number, plans.size())) {
    refuse("--pick {0}: the search found {1}. Pick one from 1 to {2}.", *number, os::counted(plans.size(), "plan"),
           plans.size());
  }
  return *number - 1;
}

std::string terminal_text(const Question& question, std::span<const planner::Schedule> plans, std::size_t pick,
                          bool is_users_pick) {
  const bool explains = !is_users_pick && plans.size() > 1;
  return fmt::format("{} for {}\n\n{}\nPlan {}{}:\n{}", os::counted(plans.size(), "plan"), question_text(question),
                     table(plan_rows(question, plans)), pick + 1,
                     explains ? ", the best balance (see another with --pick N)" : "",
                     table(workflow_rows(question.problem, plans[pick])));
}

Exit run(const Arguments& arguments, Console& console) {
  if (arguments.has("--show-machines")) {
    arguments.refuse_any({"WORKFLOW", "--machines", "--paper", "--out", "--html", "--json"},
                         "does not go with --show-machines, which only prints the built-in file.");
    console.out(planner::example_machines());
    return Exit::ok;
  }
  const Question question = read_question(arguments, console);
  const auto number = arguments.integer("--pick", 1, static_cast<std::int64_t>(question.request.quota));
  check_outputs(arguments, question.inputs);
  if (!arguments.has("--machines") && !question.paper_quantum) {
    console.notice(
        "These machines and prices are an example. Print it with --show-machines, and give yours with --machines.");
  }

  const planner::Answer answer = planner::search(question.problem, question.request);
  const std::size_t pick = chosen_plan(number, answer.plans);
  if (arguments.json() || arguments.has("--out")) {
    const std::string document = plan_file(question, answer, pick);
    if (arguments.has("--out")) write_output(arguments.text("--out"), document);
    if (arguments.json()) console.out(document);
  }
  if (arguments.has("--html")) write_output(arguments.text("--html"), plan_page(question, answer, pick));
  if (answer.plans.empty()) {
    for (const std::string& line : no_fit_lines(question.request.limits, answer)) console.notice(line);
    return Exit::not_ok;
  }
  if (!arguments.json()) console.out(terminal_text(question, answer.plans, pick, number.has_value()));
  return Exit::ok;
}

}  // namespace

Command plan_command() {
  return {"plan",
          "Find what it costs to finish workflows on rented machines, how soon, and how fairly\n"
          "It prints plans of which none beats another in time, money and unfairness at once. It rents nothing.",
          {{"[WORKFLOW...]", "", "Workflow files, which all start at once"},
           {"--machines", "FILE", "What can be rented (default: a built-in example)"},
           {"--show-machines", "", "Print the built-in machines file"},
           {"--budget", "MONEY", "Only plans that cost at most this"},
           {"--deadline", "D", "Only plans that take at most this, such as 90m"},
           {"--margin", "D", "Price each rental as if it were this much longer (default: 1m for hourly billing)"},
           {"--plans", "N", "The most plans to give (default: 10)"},
           {"--effort", "E", "Scales the work of the search; 0 is the paper's heuristic (default: 1)"},
           {"--seed", "N", "The same seed gives the same plans (default: 0)"},
           {"--pick", "N", "The plan to show in detail (default: the best balance)"},
           {"--out", "FILE", "Write the plans as JSON"},
           {"--html", "FILE", "Write a page with a plot of the plans, and their Gantt charts"},
           {"--paper", "", "The paper's model. Takes RANK MULTI COUNT QUANTUM QUOTA MODE MONEY TIME_MS NAME SIZE..."},
           {"--dax-dir", "DIR", "Where --paper finds NAME.n.SIZE.0.dax (default: resources)"}},
          R"(
  taskbag plan examples/ensemble/*.yaml --html plans.html
  taskbag plan --show-machines > machines.yaml
  taskbag plan align.yaml survey.dax --machines machines.yaml --deadline 6h --budget 40 --out plans.json
  taskbag plan --paper dagMerge true 2 perSec 10 1 2000 100000 MONTAGE 50 LIGO 50)",
          run};
}

}  // namespace taskbag::cli
