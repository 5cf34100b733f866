#include "server/explain.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "dispatch/placement.h"
#include "os/text.h"

namespace taskbag::server {

namespace {

constexpr std::size_t most_obstacles = 4;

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

std::optional<std::string> hold_on_job(const bag::Job& job, bool has_workers, Time now) {
  const pb::JobSpec& spec = job.spec();
  if (from_micros(spec.start_at()) > now)
    return fmt::format("It starts at {}.", os::format_time(from_micros(spec.start_at())));
  if (has_workers || spec.owner() != 0) return std::nullopt;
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
  if (auto hold = hold_on_job(job, !usable.empty(), now)) notes.push_back(std::move(*hold));
  for (const ClientId id : workers.dispatch().probation().set_aside(job.id())) {
    if (bag.holder(id) == nullptr) continue;
    notes.push_back(fmt::format(R"(The worker "{}" is set aside: it failed every task, and they succeed elsewhere.)",
                                bag.holder(id)->profile.name()));
  }
  for (const auto& [policy, tasks] : job.ready()) {
    if (usable.empty() || notes.size() >= most_obstacles) break;
    if (const auto lack = shortage(usable, job.needs(policy))) {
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
  if (auto hold = hold_on_job(job, !usable.empty(), now)) return std::move(*hold);
  if (const auto lack = shortage(usable, needs)) return fmt::format("It needs {}.", *lack);
  if (!workers.log_trouble().empty()) return workers.log_trouble();
  if (job.spec().max_running() != 0 && job.leases().size() >= job.spec().max_running()) {
    return fmt::format("The job may run only {} at a time.", os::counted(job.spec().max_running(), "task"));
  }
  return fmt::format("It waits for its turn at {}.", needs.describe());
}

}  // namespace taskbag::server
