#include "cli/plan/measured_runtimes.h"

#include <algorithm>
#include <map>

#include "cli/bag_client.h"
#include "os/text.h"

namespace taskbag::cli {

namespace {

using Seconds = std::map<std::string, double>;  // By task id.

// Keeps what `measured` has already.
void read_job(BagClient& bag, const pb::JobSummary& job, const std::string& directory, Seconds& measured) {
  pb::ListResults request = results_of(job, {pb::OK});
  request.set_with_commands(true);
  bag.for_each_page(std::move(request), [&](const pb::ResultPage& page) {
    if (page.directory() != directory) return;
    for (const pb::ResultPage::Row& row : page.rows()) {
      if (row.step().command().has_sleep()) continue;
      const Duration took(row.result().ended() - row.result().started());
      measured.emplace(row.step().id(), std::max(to_seconds(took), 0.0));
    }
  });
}

// Goes from the newest job back, until no task lacks a runtime.
Seconds read_jobs(BagClient& bag, const std::string& job_name, const workflow::Graph& graph) {
  Seconds measured;
  const auto is_known = [&](const workflow::Task& task) { return task.runtime || measured.contains(task.id); };
  for (pb::Request request;;) {
    pb::ListJobs& list = *request.mutable_list_jobs();
    const pb::Reply reply = bag.call(request);
    for (const pb::JobSummary& job : reply.jobs().jobs()) {
      list.set_before(job.id());
      if (job.name() != job_name && job.name() != graph.name) continue;
      read_job(bag, job, graph.directory, measured);
      if (std::ranges::all_of(graph.tasks, is_known)) return measured;
    }
    if (!reply.jobs().more()) return measured;
  }
}

// Also counts tasks that the step no longer has. Their ids are "step[parameter=value]".
std::optional<double> step_mean(const Seconds& measured, const workflow::Recipe& step) {
  if (step.parameters.empty()) return std::nullopt;
  const std::string prefix = step.name + "[";
  double sum = 0;
  double count = 0;
  for (auto task = measured.lower_bound(prefix); task != measured.end() && task->first.starts_with(prefix); ++task) {
    sum += task->second;
    ++count;
  }
  return count > 0 ? std::optional(sum / count) : std::nullopt;
}

}  // namespace

void add_measured_runtimes(const Arguments& arguments, Console& console, const std::string& job_name,
                           workflow::Graph& graph) {
  const auto has_runtime = [](const workflow::Task& task) { return task.runtime.has_value(); };
  if (std::ranges::all_of(graph.tasks, has_runtime) || !bag_exists(arguments)) return;
  BagClient bag(arguments, console);
  const Seconds measured = read_jobs(bag, job_name, graph);
  std::vector<std::optional<double>> means;
  means.reserve(graph.recipes.size());
  for (const workflow::Recipe& step : graph.recipes) means.push_back(step_mean(measured, step));

  std::size_t filled = 0;
  std::size_t averaged = 0;
  for (workflow::Task& task : graph.tasks) {
    if (task.runtime) continue;
    const auto own = measured.find(task.id);
    task.runtime = own != measured.end() ? own->second : means[task.recipe];
    if (task.runtime) ++filled;
    if (task.runtime && own == measured.end()) ++averaged;
  }
  if (filled == 0) return;
  console.notice(
      fmt::format("Using measured runtimes for {} of {}{}.", os::counted(filled, "task"), job_name,
                  averaged == 0 ? "" : fmt::format(" (the step's mean for {})", os::counted(averaged, "new task"))));
}

}  // namespace taskbag::cli
