#include "cli/plan/question.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "cli/job_names.h"
#include "cli/plan/measured_runtimes.h"
#include "cli/plan/plan_file.h"
#include "os/text.h"
#include "planner/ensemble.h"
#include "planner/machines_file.h"
#include "planner/paper/model.h"
#include "worker/machine.h"
#include "workflow/graph_builder.h"
#include "workflow/input_file.h"
#include "workflow/reader.h"
#include "workflow/sub_workflows.h"

namespace taskbag::cli {

namespace {

namespace fs = std::filesystem;

constexpr std::int64_t most_plans = 100;
constexpr double most_effort = 1000;
constexpr Duration most_margin = std::chrono::hours(24);

planner::Request common_request(const Arguments& arguments) {
  planner::Request request;
  request.effort = arguments.real("--effort").value_or(request.effort);
  if (request.effort > most_effort) refuse("--effort can be at most {}.", most_effort);
  request.seed = arguments.integer("--seed", 0, INT64_MAX).value_or(0);
  request.threads = static_cast<unsigned>(worker::this_machine().cores);
  return request;
}

std::string absolute_path(const fs::path& file) {
  return file == "-" ? file : workflow::directory_of(file) / file.filename();
}

// No real run is on time to the millisecond, and the search would fill a long quantum to its last one.
planner::Millis usual_margin(const planner::MachineType& type) {
  constexpr planner::Millis minute = 60'000;
  return type.quantum < minute ? 0 : std::min(type.quantum / 60, minute);
}

planner::Market read_market(const Arguments& arguments) {
  if (!arguments.has("--machines")) return planner::parse_machines(planner::example_machines(), "--show-machines");
  const std::string file = arguments.text("--machines");
  return planner::parse_machines(workflow::read_text(file), workflow::input_name(file));
}

Question own_question(const Arguments& arguments, Console& console) {
  arguments.refuse_any({"--dax-dir"}, "is only for --paper.");
  if (!arguments.has("WORKFLOW")) refuse("Name the workflow files to plan. See: taskbag plan --help");
  planner::Request request = common_request(arguments);
  request.levels_down = false;
  request.quota = arguments.integer("--plans", 1, most_plans).value_or(request.quota);
  request.limits.budget = arguments.real("--budget").value_or(request.limits.budget);
  if (const auto deadline = arguments.duration("--deadline")) {
    request.limits.deadline = std::chrono::floor<std::chrono::milliseconds>(*deadline).count();
  }
  planner::Market market = read_market(arguments);
  const auto margin = arguments.duration("--margin");
  if (margin > most_margin) refuse("--margin can be at most {}.", os::format_duration(most_margin));
  for (planner::MachineType& type : market.types)
    type.margin = margin ? std::chrono::ceil<std::chrono::milliseconds>(*margin).count() : usual_margin(type);

  std::vector<planner::Workflow> workflows;
  std::vector<Question::Source> sources;
  std::vector<std::string> inputs = arguments.list("--machines");
  JobNames names;
  for (const std::string& file : arguments.list("WORKFLOW")) {
    workflow::Graph graph = workflow::read_workflow(file);
    if (has_sub_workflows(graph)) graph = flatten(graph);
    for (const std::string& warning : graph.warnings) console.notice(warning);
    inputs.push_back(file);
    for (const workflow::Recipe& recipe : graph.recipes) {
      if (recipe.place.file != inputs.back()) inputs.push_back(recipe.place.file);  // Those of sub-workflows.
    }
    const std::string name = names.claim(graph.name);
    sources.push_back({absolute_path(file), graph.directory, fingerprint(graph)});
    add_measured_runtimes(arguments, console, name, graph);
    workflows.push_back(planner::to_workflow(graph, name));
  }
  return {{std::move(workflows), std::move(market)}, request, std::move(sources), std::move(inputs)};
}

// Takes the paper's settings off the front of `words`, so that each is checked as an option of its name would be.
Arguments take_paper_settings(std::vector<std::string>& words) {
  static constexpr std::array keys{"RANK", "MULTI", "COUNT", "QUANTUM", "QUOTA", "MODE", "MONEY", "TIME_MS"};
  if (words.size() < keys.size()) {
    refuse(
        "--paper takes RANK MULTI COUNT QUANTUM QUOTA MODE MONEY TIME_MS, and then NAME SIZE for each workflow. "
        "See: taskbag plan --help");
  }
  Arguments settings;
  for (std::size_t i = 0; i < keys.size(); ++i) settings.values[keys.at(i)] = {words[i]};
  words.erase(words.begin(), words.begin() + keys.size());
  const auto count = static_cast<std::size_t>(settings.integer("COUNT", 1).value_or(0));
  if (words.size() != 2 * count) {
    refuse("COUNT is {}, which takes {} after TIME_MS, but there are {}. Give NAME SIZE for each workflow.", count,
           os::counted(2 * count, "word"), words.size());
  }
  return settings;
}

void apply_paper_settings(const Arguments& settings, planner::Request& request) {
  using planner::Enforcement;
  using planner::Rank;
  const std::string rank = settings.text("RANK");
  request.rank = Rank::by_level;
  if (rank == "perDag") request.rank = Rank::per_dag;
  if (rank == "dagMerge") request.rank = Rank::dag_merge;
  request.weighs_fairness = settings.choice("MULTI", {"true", "false"}) == "true";
  request.quota = settings.integer("QUOTA", 1, most_plans).value_or(0);
  const planner::Limits limits{.deadline = settings.integer("TIME_MS", 0, INT64_MAX).value_or(0),
                               .budget = settings.real("MONEY").value_or(0)};
  if (const std::int64_t mode = settings.integer("MODE", 0, 3).value_or(0); mode > 0) {
    request.limits = {std::min(limits.deadline, planner::never), limits.budget};
    request.only_fairest = true;
    request.enforcement =
        std::array{Enforcement::fairest_at_each_step, Enforcement::at_each_step, Enforcement::at_the_end}.at(mode - 1);
  }
}

Question paper_question(const Arguments& arguments) {
  namespace paper = planner::paper;
  arguments.refuse_any({"--machines", "--budget", "--deadline", "--plans", "--margin"},
                       "does not go with --paper, which has its own machines, MONEY, TIME_MS and QUOTA.");
  std::vector<std::string> words = arguments.list("WORKFLOW");
  const Arguments settings = take_paper_settings(words);
  planner::Request request = common_request(arguments);
  apply_paper_settings(settings, request);
  const bool is_hourly = settings.choice("QUANTUM", {"persec", "perhour"}) == "perhour";
  const paper::Quantum quantum = is_hourly ? paper::Quantum::per_hour : paper::Quantum::per_second;

  std::vector<planner::Workflow> workflows;
  std::vector<Question::Source> sources;
  std::vector<std::string> inputs;
  JobNames names;
  for (std::size_t i = 0; i < words.size(); i += 2) {
    const fs::path file =
        fs::path(arguments.text("--dax-dir", "resources")) / fmt::format("{}.n.{}.0.dax", words[i], words[i + 1]);
    if (std::error_code ignored; !fs::exists(file, ignored)) {
      refuse(R"(There is no file {} for "{} {}". Name its directory with --dax-dir.)", file.native(), words[i],
             words[i + 1]);
    }
    workflows.push_back(paper::read_workflow(file, names.claim(file.stem()), quantum));
    sources.push_back({.path = absolute_path(file)});
    inputs.push_back(file);
  }
  return {{std::move(workflows), paper::market(quantum)},
          request,
          std::move(sources),
          std::move(inputs),
          is_hourly ? "perHour" : "perSec"};
}

}  // namespace

Question read_question(const Arguments& arguments, Console& console) {
  return arguments.has("--paper") ? paper_question(arguments) : own_question(arguments, console);
}

}  // namespace taskbag::cli
