#include "server/explain.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <ranges>

#include "bag/notes.h"
#include "dispatch/placement.h"
#include "os/text.h"
#include "server/demand.h"

namespace taskbag::server {

namespace {

constexpr std::size_t most_obstacles = 4;
constexpr std::ptrdiff_t policies_looked_at = 1000;  // The others have their turn as these run.

std::string id_of(const bag::Job& job, TaskIndex task) { return describe_task(job, task, false).id(); }

std::vector<const bag::Holder*> usable_workers(const bag::Bag& bag, const bag::Job& job) {
  std::vector<const bag::Holder*> workers;
  for (const auto& [id, holder] : bag.holders()) {
    if (!holder.profile.resources().empty() && dispatch::may_use(job, id, holder)) workers.push_back(&holder);
  }
  return workers;
}

// "64 cores, but no worker has more than 4 cores"
std::optional<std::string> shortage(const std::vector<const bag::Holder*>& workers, const bag::Resources& needs) {
  if (std::ranges::any_of(workers, [&](const bag::Holder* worker) { return worker->resources.covers(needs); })) {
    return std::nullopt;
  }
  for (const auto& [name, amount] : needs.amounts()) {
    bag::Resources wanted;
    bag::Resources most;
    wanted.set(name, amount);
    for (const bag::Holder* worker : workers) most.set(name, std::max(most[name], worker->resources[name]));
    if (most.covers(wanted)) continue;
    return fmt::format("{}, but no worker has {}", wanted.describe(),
                       most[name] > 0 ? "more than " + most.describe() : "any");
  }
  return needs.describe() + ", but no one worker has all of that";
}

// The same for a task that every large enough worker has too little time for.
std::optional<std::string> shortage(const std::vector<const bag::Holder*>& workers, const dispatch::Ranking& ranking,
                                    const bag::Job& job, TaskIndex task, Time now) {
  const bag::Resources& needs = job.needs(job.tasks().policy(task));
  if (auto lack = shortage(workers, needs)) return lack;
  const Duration needed = dispatch::time_needed(ranking, job, task);
  Duration most{};
  for (const bag::Holder* worker : workers) {
    if (!worker->resources.covers(needs)) continue;
    most = std::max(most, from_micros(worker->profile.ends_at()) - now);
    if (worker->profile.ends_at() == 0 || most > needed) return std::nullopt;
  }
  return fmt::format("{} by {}, but no worker has more than {} left", os::format_duration(needed),
                     job.policy(task).timeout() > 0  ? "the timeout"
                     : job.outlook().has_estimates() ? "the estimate"
                                                     : "what the job's tasks have taken",
                     os::format_duration(most));
}

// What those who supply workers have to say to a job that waits for one.
std::string supply_notes(const bag::Bag& bag, const bag::Job& job, Time now) {
  std::string text;
  if (!is_open_to_all(job) || !job.runnable(now)) return text;
  for (auto note = bag.values().lower_bound(std::string(bag::note_prefix));
       note != bag.values().end() && note->first.starts_with(bag::note_prefix); ++note) {
    text += " " + note->second.value;
  }
  return text;
}

std::optional<std::string> hold_on_job(const bag::Job& job, bool has_workers, const std::string& supply, Time now) {
  const pb::JobSpec& spec = job.spec();
  if (from_micros(spec.start_at()) > now)
    return fmt::format("It starts at {}.", os::format_time(from_micros(spec.start_at())));
  if (has_workers || spec.owner() != 0) return std::nullopt;
  if (!supply.empty()) return "No worker is connected." + supply;
  if (spec.on_worker().empty()) return "No worker is connected. Start one with: taskbag worker";
  return fmt::format(R"(It must run on the worker "{}", which is not connected.)", spec.on_worker());
}

// Those of its parents, and of the tasks that they added, that are not ok.
std::vector<TaskIndex> unmet_parents(const bag::Job& job, TaskIndex task) {
  std::vector<TaskIndex> unmet;
  const auto parents = job.tasks().parents(task);
  std::vector<TaskIndex> candidates(parents.begin(), parents.end());
  for (std::size_t next = 0; next < candidates.size(); ++next) {
    const TaskIndex candidate = candidates[next];
    if (job.state(candidate).state != pb::OK) unmet.push_back(candidate);
    const bag::Range added = job.added_by(candidate);
    for (auto child = static_cast<TaskIndex>(added.first); child < added.end; ++child) candidates.push_back(child);
  }
  return unmet;
}

std::string explain_blocked(const bag::Job& job, TaskIndex task) {
  while (job.state(task).state == pb::BLOCKED) {
    const std::vector<TaskIndex> unmet = unmet_parents(job, task);
    const auto bad =
        std::ranges::find_if(unmet, [&](TaskIndex parent) { return bag::is_final(job.state(parent).state); });
    if (bad == unmet.end()) break;
    task = *bad;
  }
  return fmt::format("It depends on {}, which is not ok.", id_of(job, task));
}

}  // namespace

std::vector<std::string> obstacles(const bag::Bag& bag, const WorkerService& workers, const bag::Job& job, Time now) {
  std::vector<std::string> notes;
  if (job.ended()) return notes;
  if (!workers.log_trouble().empty())
    notes.push_back("Output is held back until it can be stored. " + workers.log_trouble());
  const std::vector<const bag::Holder*> usable = usable_workers(bag, job);
  const std::string supply = supply_notes(bag, job, now);
  if (auto hold = hold_on_job(job, !usable.empty(), supply, now)) notes.push_back(std::move(*hold));
  if (!usable.empty() && !supply.empty()) notes.push_back(supply.substr(1));
  for (const ClientId id : workers.dispatch().probation().set_aside(job.id())) {
    if (bag.holder(id) == nullptr) continue;
    notes.push_back(fmt::format(R"(The worker "{}" is set aside: it failed every task, and they succeed elsewhere.)",
                                bag.holder(id)->profile.name()));
  }
  for (const auto& [policy, tasks] : job.ready() | std::views::take(policies_looked_at)) {
    if (usable.empty() || notes.size() >= most_obstacles) break;
    if (const auto lack = shortage(usable, workers.dispatch().ranking(), job, job.most_urgent(policy), now)) {
      notes.push_back(
          fmt::format("{} {} {}.", os::counted(tasks.size(), "task"), tasks.size() == 1 ? "needs" : "need", *lack));
    }
  }
  return notes;
}

std::string explain(const bag::Bag& bag, const WorkerService& workers, const bag::Job& job, TaskIndex task, Time now) {
  const bag::TaskState& state = job.state(task);
  if (state.state == pb::BLOCKED) return explain_blocked(job, task);
  if (bag::is_final(state.state)) return {};
  if (const auto lease = job.leases().find(task); lease != job.leases().end()) {
    const std::string& worker = bag.holder(lease->second)->profile.name();
    if (state.state == pb::WAITING) return fmt::format(R"(It is next in line on the worker "{}".)", worker);
    return fmt::format(R"(Attempt {} has been running on the worker "{}" for {}.)", state.attempt, worker,
                       os::format_duration(now - from_micros(job.result(task).started())));
  }
  if (state.retry_at > now) {
    return fmt::format("Attempt {} was not ok. The next is due in {}.", state.attempt,
                       os::format_duration(state.retry_at - now));
  }
  if (const std::vector<TaskIndex> unmet = unmet_parents(job, task); !unmet.empty()) {
    return fmt::format("It waits for {}{}.", id_of(job, unmet.front()),
                       unmet.size() > 1 ? " and " + os::counted(unmet.size() - 1, "other task") : "");
  }
  const std::vector<const bag::Holder*> usable = usable_workers(bag, job);
  const bag::Resources& needs = job.needs(job.tasks().policy(task));
  const std::string supply = supply_notes(bag, job, now);
  if (auto hold = hold_on_job(job, !usable.empty(), supply, now)) return std::move(*hold);
  if (const auto lack = shortage(usable, workers.dispatch().ranking(), job, task, now))
    return fmt::format("It needs {}.{}", *lack, supply);
  if (!workers.log_trouble().empty()) return workers.log_trouble();
  if (job.spec().max_running() != 0 && job.leases().size() >= job.spec().max_running()) {
    return fmt::format("The job may run only {} at a time.", os::counted(job.spec().max_running(), "task"));
  }
  return fmt::format("It waits for its turn at {}.{}", needs.describe(), supply);
}

}  // namespace taskbag::server
