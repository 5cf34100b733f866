#include "cli/plan/hires.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "cli/plan/choices.h"
#include "os/text.h"

namespace taskbag::cli {

namespace {

using namespace std::chrono_literals;
using bag::Resources;

constexpr Duration least_lateness = 5s;
constexpr Duration longest_stall = 10min;  // Longer than any backoff.
constexpr int most_vain_replacements = 3;

}  // namespace

Hires::Hires(SavedPlan plan, const std::vector<NewJob>& jobs, Terms terms, Actions actions)
    : plan_(std::move(plan)), terms_(terms), actions_(std::move(actions)), loads_(plan_.machines.size()) {
  for (std::size_t job = 0; job < jobs.size(); ++job) {
    Tally& tally = tallies_.emplace_back(Tally{.ended = jobs[job].kept});
    const pb::JobSpec& spec = jobs[job].draft.spec;
    TaskIndex index = 0;
    for (const pb::Tasks& part : jobs[job].draft.parts) {
      for (const std::uint32_t policy : part.policies()) {
        const planner::Schedule::Task& task = plan_.workflows[job].tasks[index];
        if (tally.ended.contains(index++)) continue;
        const Resources needs(spec.policies(static_cast<int>(policy)).needs());
        Load& load = loads_[task.machine];
        load.ends.insert(task.end);
        for (const auto& [name, amount] : needs.amounts()) load.needs.set(name, std::max(load.needs[name], amount));
        ++tally.open;
      }
    }
    open_ += tally.open;
  }
  for (const planner::Schedule::Machine& machine : plan_.machines) {
    Load& load = loads_[machines_.size()];
    // A real task has delivered its files by the time it ends.
    if (terms_.is_replay && !load.ends.empty()) load.upload = machine.released - *load.ends.rbegin();
    machines_.push_back({.type = machine.type});
  }
}

void Hires::note_progress(std::size_t job, const pb::Progress& progress) {
  const std::vector<planner::Schedule::Task>& planned = plan_.workflows[job].tasks;
  Tally& tally = tallies_.at(job);
  const std::uint64_t running = progress.job().counts(pb::RUNNING);
  const std::uint64_t open = running + progress.job().counts(pb::WAITING);
  if (open != tally.open || running > 0) idle_since_.reset();
  open_ += open - std::exchange(tally.open, open);
  running_ += running - std::exchange(tally.running, running);

  bag::IdSet news = bag::ids_in(progress.ended());
  news.remove(tally.ended);
  tally.ended.add(news);
  if (!news.empty()) vain_replacements_ = 0;
  for (const auto [first, end] : news.within({0, planned.size()})) {
    for (std::uint64_t task = first; task < end; ++task) {
      std::multiset<Millis>& ends = loads_[planned[task].machine].ends;
      ends.erase(ends.find(planned[task].end));
    }
  }
}

void Hires::note_workers(const std::set<std::size_t>& present, Millis now) {
  for (std::size_t index = 0; index < machines_.size(); ++index) {
    Stage& stage = machines_[index].stage;
    if (present.contains(index)) {
      if (stage == Stage::booting) stage = Stage::up;
    } else if (stage == Stage::up || stage == Stage::leaving) {
      if (stage == Stage::up) give_up(index, "is lost");
      release(index, now);
    }
  }
}

void Hires::note_failed_start(std::size_t machine, const std::string& why, bool may_exist, Millis now) {
  if (!is_rented(machine)) return;
  may_exist |= machines_[machine].stage != Stage::booting;
  give_up(machine, "did not start: " + why);
  release(machine, now);
  if (may_exist) return;
  charge(machine, 0);
  machines_[machine].rented.reset();
}

Hires::Millis Hires::decide(Millis now) {
  next_ = planner::never;
  for (std::size_t index = 0; index < machines_.size(); ++index) follow_plan(index, now);
  release_spares(now);
  for (std::size_t index = 0; index < machines_.size(); ++index) pay_ahead(index, now);
  watch_for_stall(now);
  return next_;
}

void Hires::release_all(Millis now) {
  for (std::size_t index = 0; index < machines_.size(); ++index) release(index, now);
}

bool Hires::any_is_rented() const {
  return std::ranges::any_of(machines_, [](const Machine& it) { return it.rented && it.stage != Stage::over; });
}

Hires::Millis Hires::real(Duration duration) const {
  return planner::round_up(to_seconds(duration) * 1000 / terms_.scale);
}

bool Hires::has_come(Millis time, Millis now) {
  if (time > now) wake_at(time);
  return time <= now;
}

bool Hires::is_rented(std::size_t machine) const {
  return machines_[machine].stage != Stage::planned && machines_[machine].stage != Stage::over;
}

bool Hires::holds(std::size_t machine, const Load& load) const {
  const planner::MachineType& type = type_of(machine);
  Resources has;
  has.set(Resources::cores, type.cores);
  has.set(Resources::memory, type.memory == 0 ? INT64_MAX : static_cast<std::int64_t>(type.memory));
  for (const auto& [name, amount] : type.extras) has.set(name, static_cast<std::int64_t>(amount));
  return has.covers(load.needs);
}

// Those of machines that are given up, those that were added, and those that were reopened.
std::uint64_t Hires::unplaced_tasks() const {
  std::uint64_t placed = 0;
  for (std::size_t index = 0; index < machines_.size(); ++index) {
    if (machines_[index].trouble.empty()) placed += loads_[index].ends.size();
  }
  return open_ - std::min(open_, placed);
}

void Hires::follow_plan(std::size_t index, Millis now) {
  const Machine& machine = machines_[index];
  Load& load = loads_[index];
  if (load.ends.empty() && !load.done_at) load.done_at = now;
  if (machine.stage == Stage::planned) {
    if (load.ends.empty() || !halt_.empty()) return release(index, now);
    if (!has_come(plan_.machines[index].rented, now)) return;
    if (!can_pay(type_of(index).bill(0))) {
      give_up(index, "is not rented, because that would overrun the budget");
      return release(index, now);
    }
    rent(index, now);
  }
  if (machine.stage == Stage::booting) {
    // Even under a replay, a real machine takes its real time.
    const Duration patience = terms_.is_local ? 10s : 1min + (2 * std::chrono::milliseconds(type_of(index).boot));
    if (has_come(machine.rented.value_or(0) + real(patience), now)) {
      return note_failed_start(index, "no worker joined within " + os::format_duration(patience), true, now);
    }
  }
  if (!is_rented(index) || !machine.trouble.empty() || load.ends.empty()) return;
  const Millis allowance = std::max(plan_.score.makespan / 4, real(least_lateness));
  if (has_come(*load.ends.begin() + allowance, now)) {
    give_up(index, fmt::format("is more than {} behind the plan", time_text(allowance)));
  }
}

// A machine goes this long before a quantum that cannot be paid, because stopping it takes time too.
Hires::Millis Hires::lead_for(const planner::MachineType& type) const {
  return std::clamp(type.quantum / 10, real(50ms), real(5s));
}

void Hires::pay_ahead(std::size_t index, Millis now) {
  if (!is_rented(index)) return;
  const planner::MachineType& type = type_of(index);
  const Millis rented = machines_[index].rented.value_or(0);
  const Millis lead = lead_for(type);
  const Millis span = now + lead - rented;
  if (!can_pay(type.bill(span) - machines_[index].money)) {
    give_up(index, "is released, because more time on it would overrun the budget");
    release(index, now);
    return wake_at(now);
  }
  charge(index, type.bill(span));
  if (type.price > 0 && std::isfinite(terms_.limits.budget)) {
    wake_at(std::max(rented + (type.quanta(span) * type.quantum) - lead + 1, now + (lead / 5)));
  }
}

// A machine with no tasks of its own stays for as long as those without a machine could use it.
void Hires::release_spares(Millis now) {
  const std::uint64_t unplaced = unplaced_tasks();
  std::set<std::size_t> needed;
  if (unplaced > 0 && halt_.empty()) {
    for (std::size_t index = 0; index < plan_.machines.size() && halt_.empty(); ++index) {
      if (machines_[index].trouble.empty() || loads_[index].ends.empty()) continue;
      if (const auto room = find_room(index, loads_[index], now)) needed.insert(*room);
    }
    const auto largest = std::ranges::max_element(
        plan_.machines, {}, [&](const planner::Schedule::Machine& machine) { return plan_.types[machine.type].cores; });
    if (needed.empty() && halt_.empty()) find_room(largest - plan_.machines.begin(), {}, now);
  }
  auto wanted = static_cast<std::int64_t>(unplaced);
  for (const std::size_t index : needed) wanted -= type_of(index).cores;
  for (std::size_t index = 0; index < machines_.size(); ++index) {
    Machine& machine = machines_[index];
    const Load& load = loads_[index];
    const bool is_spare =
        is_rented(index) && !needed.contains(index) && (load.ends.empty() || !machine.trouble.empty());
    if (is_spare && wanted > 0 && machine.stage != Stage::leaving) {
      wanted -= type_of(index).cores;
    } else if (is_spare && (!load.done_at || has_come(*load.done_at + load.upload, now))) {
      if (unplaced == 0 || machine.stage == Stage::booting) release(index, now);
      if (machine.stage == Stage::up) {  // It may be running one of those.
        machine.stage = Stage::leaving;
        actions_.drain(index);
      }
    }
    // A task that is reopened must not wait for a machine that has gone.
    const bool is_gone = machine.stage == Stage::over || machine.stage == Stage::leaving;
    if (unplaced > 0 && is_gone && index < plan_.machines.size()) given_up_.insert(index + 1);
  }
}

// A rented machine that holds such tasks. If there is none, it rents one of the type of `origin`.
std::optional<std::size_t> Hires::find_room(std::size_t origin, const Load& load, Millis now) {
  const auto find = [&](Stage stage) -> std::optional<std::size_t> {
    for (std::size_t index = 0; index < machines_.size(); ++index) {
      if (machines_[index].stage == stage && holds(index, load)) return index;
    }
    return std::nullopt;
  };
  for (const Stage stage : {Stage::up, Stage::booting, Stage::leaving}) {
    if (const auto found = find(stage)) return found;
  }
  const planner::MachineType& type = type_of(origin);
  const bool is_affordable = can_pay(type.bill(type.boot + lead_for(type)));
  if (is_affordable && vain_replacements_ < most_vain_replacements) {
    ++vain_replacements_;
    actions_.tell(fmt::format("No rented machine can take the tasks that have none. Renting machine {} ({}) for them.",
                              machines_.size(), type.name));
    machines_.push_back({.type = machines_[origin].type});
    loads_.emplace_back();
    rent(machines_.size() - 1, now);
    wake_at(now);
    return machines_.size() - 1;
  }
  if (find(Stage::planned)) return std::nullopt;
  is_out_of_money_ = !is_affordable;
  halt_ = is_affordable ? fmt::format("{} replacements in a row have failed", most_vain_replacements)
                        : "the work cannot be finished within the budget of " + money_text(terms_.limits.budget);
  return std::nullopt;
}

void Hires::watch_for_stall(Millis now) {
  if (running_ > 0 || open_ == 0 || !halt_.empty() || !has_come(plan_.score.makespan, now)) return;
  if (!idle_since_) idle_since_ = now;
  if (has_come(*idle_since_ + real(longest_stall), now)) {
    halt_ = fmt::format("no task has run for {}, so no machine has what they need", os::format_duration(longest_stall));
  }
}

void Hires::rent(std::size_t index, Millis now) {
  machines_[index].stage = Stage::booting;
  machines_[index].rented = now;
  charge(index, type_of(index).bill(0));
  actions_.start(index);
}

void Hires::release(std::size_t index, Millis now) {
  Machine& machine = machines_[index];
  if (is_rented(index)) {
    machine.released = now;
    charge(index, type_of(index).bill(now - machine.rented.value_or(0)));
    actions_.stop(index);
  }
  machine.stage = Stage::over;
}

void Hires::give_up(std::size_t index, const std::string& why) {
  const bool had_tasks = std::exchange(machines_[index].trouble, why).empty() && !loads_[index].ends.empty();
  if (index < plan_.machines.size()) given_up_.insert(index + 1);
  std::string text = fmt::format("Machine {} ({}) {}", index, type_of(index).name, why);
  if (!text.ends_with('.')) text += '.';
  if (had_tasks)
    text += fmt::format(" Ordinary dispatch takes its {}.", os::counted(loads_[index].ends.size(), "task"));
  actions_.tell(text);
}

void Hires::charge(std::size_t index, double money) { money_ += money - std::exchange(machines_[index].money, money); }

}  // namespace taskbag::cli
