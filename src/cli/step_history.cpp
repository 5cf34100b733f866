#include "cli/step_history.h"

#include <set>
#include <unordered_map>

#include "view/job_view.h"

namespace taskbag::cli {

namespace {

// What is older runs again, which is safe.
constexpr std::size_t most_listed = 10'000;
constexpr std::size_t most_read = 256;

using Index = std::unordered_multimap<std::string, TaskIndex>;

// Of steps that write the same file, only the id tells which is which.
std::string key_of(const pb::Step& step) {
  const pb::Command& command = step.command();
  if (command.outputs().empty()) return {};
  return command.shared_files().empty() ? command.outputs(0) : command.outputs(0) + '\0' + step.id();
}

void claim(Index& wanted, const std::string& key, const pb::JobSummary& job, pb::Result& result, Kept& found) {
  const auto [first, end] = wanted.equal_range(key);
  if (first == end) return;
  note_origin(job, result);
  for (auto entry = first; entry != end; ++entry) found.emplace(entry->second, result);
  wanted.erase(first, end);
}

}  // namespace

void note_origin(const pb::JobSummary& job, pb::Result& result) {
  if (result.origin_job() != 0) return;
  result.set_origin_job(job.id());
  result.set_origin_task(result.task());
}

std::vector<pb::JobSummary> jobs_that_wrote_in(BagClient& bag, const std::string& directory) {
  std::vector<pb::JobSummary> jobs;
  std::set<std::string> complete;  // A job that is all ok has taken over what still held from those of its name.
  pb::Request request;
  request.mutable_list_jobs();
  for (std::size_t listed = 0; listed < most_listed;) {
    const pb::Reply reply = bag.call(request);
    for (const pb::JobSummary& job : reply.jobs().jobs()) {
      ++listed;
      request.mutable_list_jobs()->set_before(job.id());
      if (job.output_directory() != directory || job.counts(pb::OK) == 0 || complete.contains(job.name())) continue;
      if (all_ok({&job, 1})) complete.insert(job.name());
      jobs.push_back(job);
      if (jobs.size() == most_read) return jobs;
    }
    if (!reply.jobs().more()) break;
  }
  return jobs;
}

Kept last_results(BagClient& bag, const bag::Job& job, const std::optional<pb::JobSummary>& resumed,
                  const std::vector<pb::JobSummary>& earlier) {
  Index by_output;
  Index by_id;
  for (TaskIndex task = 0; task < job.tasks().size(); ++task) {
    const pb::Step step = job.tasks().step(task);
    if (!step.command().outputs().empty()) {
      by_output.emplace(key_of(step), task);
    } else if (resumed) {
      by_id.emplace(step.id(), task);
    }
  }
  Kept found;
  if (!by_id.empty()) {
    bag.for_each_result(results_of(*resumed, {pb::OK}), [&](pb::ResultPage::Row& row) {
      claim(by_id, row.step().id(), *resumed, *row.mutable_result(), found);
    });
  }
  for (const pb::JobSummary& source : earlier) {
    if (by_output.empty()) break;
    pb::ListResults request = results_of(source, {pb::OK});
    request.set_with_commands(true);
    try {
      bag.for_each_result(request, [&](pb::ResultPage::Row& row) {
        claim(by_output, key_of(row.step()), source, *row.mutable_result(), found);
      });
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unknown_name) throw;  // It was forgotten meanwhile.
    }
  }
  return found;
}

}  // namespace taskbag::cli
