#include "fleet/sizing.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "os/text.h"

namespace taskbag::fleet {

namespace {

using namespace std::chrono_literals;
using bag::Resources;
using State = Allocation::State;

constexpr Duration work_worth_a_slot = 5s;
// The queue's place is dear, and between the stages of a workflow nothing waits for a moment.
constexpr Duration longest_unwanted = 10s;
constexpr std::int64_t usual_cores = 8;
constexpr std::size_t most_submitting = 16;

Resources with_named(const Fleet& fleet, const Size& size) {
  Resources all = size.resources();
  for (const auto& [name, amount] : fleet.provides) all.set(name, amount);
  return all;
}

// A worker never has quite all of it, since it has to start and join first.
Duration longest_task(const Fleet& fleet) {
  const Duration life(fleet.lifetime != 0 ? fleet.lifetime : fleet.time_limit);
  return life == 0s ? Duration::max() : life - std::min<Duration>(life / 20, 1min);
}

Duration time_left(const pb::Holder& worker, Time now) {
  return worker.ends_at() == 0 ? Duration::max() : from_micros(worker.ends_at()) - now;
}

std::int64_t how_many_fit(const Resources& room, const Want& want) {
  std::int64_t count = want.slots;
  for (const auto& [name, amount] : want.needs.amounts()) {
    if (amount > 0) count = std::min(count, room[name] / amount);
  }
  return std::max<std::int64_t>(count, 0);
}

bool serve(Resources room, Duration time, std::vector<Want>& wants) {
  bool serves_any = false;
  for (Want& want : wants) {
    const std::int64_t count = want.time <= time ? how_many_fit(room, want) : 0;
    if (count == 0) continue;
    for (const auto& [name, amount] : want.needs.amounts()) room.set(name, room[name] - (count * amount));
    want.slots -= count;
    serves_any = true;
  }
  return serves_any;
}

// Where the user has set no limit, it has room for one such task at least.
Resources largest_for(const Fleet& fleet, const Resources& needs) {
  const Size task = Size::of(needs);
  const Size& limit = fleet.largest;
  return with_named(fleet, {limit.cores != 0 ? limit.cores : std::max(task.cores, usual_cores),
                            limit.memory != 0 ? limit.memory : INT64_MAX, limit.gpus != 0 ? limit.gpus : task.gpus});
}

Size size_for(std::int64_t count, const Want& want) {
  const Size task = Size::of(want.needs);
  return {count * task.cores, count * task.memory, count * task.gpus};
}

// How many such tasks the next allocation is for.
std::int64_t tasks_for(const Fleet& fleet, const Want& want) {
  std::int64_t count = how_many_fit(largest_for(fleet, want.needs), want);
  const auto is_reached = [&](const Size& refused) { return size_for(count, want).covers(refused); };
  while (count > 1 && std::ranges::any_of(fleet.too_large, is_reached)) count = count * 3 / 4;
  return count;
}

std::string reason_to_refuse(const Fleet& fleet, const Want& want) {
  if (want.time > longest_task(fleet)) {
    return fmt::format("starts nothing for tasks that need {}: its allocations hold none longer than {}",
                       os::format_duration(want.time), os::format_duration(longest_task(fleet)));
  }
  if (largest_for(fleet, want.needs).covers(want.needs)) return {};
  return fmt::format("starts nothing for tasks that need {}: its --cores, --memory, --gpus and --provide allow less",
                     want.needs.describe());
}

void give_up_a_misfit(Fleet& fleet, const Workers& workers, const Want& want, Time now) {
  if (fleet.count(State::stopping) > 0) return;
  for (Allocation& allocation : fleet.allocations) {
    const auto worker = workers.find(fleet.label(allocation));
    if (allocation.state != State::running || worker == workers.end() || worker->second.state() != "idle") continue;
    const pb::Holder& holder = worker->second.holder();
    if (Resources(holder.resources()).covers(want.needs) && want.time <= time_left(holder, now)) continue;
    if (now - from_micros(allocation.since) < 1s) continue;  // Its first tasks may be on their way.
    allocation.enter(State::stopping, now);
    return;
  }
}

// The new one is in no way smaller, so that trades cannot go in circles. It may have to queue, so half stay at work.
void trade_a_small_one(Fleet& fleet, const Workers& workers, Want want, Time now) {
  if (fleet.failures > 0 || std::cmp_less_equal(fleet.count(State::running), fleet.max_workers / 2)) return;
  const auto leaving = static_cast<std::int64_t>(fleet.count(State::draining) + fleet.count(State::stopping));
  want.slots -= leaving * tasks_for(fleet, want);
  if (want.slots <= 0) return;
  const Size larger = allocation_for(fleet, want).size;
  Allocation* smallest = nullptr;
  std::int64_t fewest = (tasks_for(fleet, want) / 2) + 1;
  // One long task would keep a draining worker's other slots idle. So below half, it takes more of a gain.
  if (std::cmp_less(2 * (fleet.count(State::running) - 1), fleet.max_workers))
    fewest = std::min(fewest, std::max<std::int64_t>(tasks_for(fleet, want) / 4, 1) + 1);
  for (Allocation& allocation : fleet.allocations) {
    const auto worker = workers.find(fleet.label(allocation));
    if (allocation.state != State::running || worker == workers.end() || !larger.covers(allocation.size)) continue;
    const std::int64_t count = std::max(how_many_fit(with_named(fleet, allocation.size), want),
                                        how_many_fit(Resources(worker->second.holder().resources()), want));
    if (count >= fewest) continue;
    fewest = count;
    smallest = &allocation;
  }
  if (smallest != nullptr) smallest->enter(State::draining, now);
}

// After a failure it tries one at a time.
bool may_submit(const Fleet& fleet, Time now) {
  if (fleet.failures == 0) return fleet.count(State::submitting) < most_submitting;
  return from_micros(fleet.retry_at) <= now && fleet.count(State::submitting) + fleet.count(State::booting) == 0;
}

}  // namespace

std::vector<Want> wants_of(const pb::Demand& demand) {
  std::vector<Want> wants;
  for (const pb::Demand::Group& group : demand.groups()) {
    auto slots = static_cast<std::int64_t>(group.tasks());
    if (group.work() > 0) slots = std::min(slots, 1 + (Duration(group.work()) / work_worth_a_slot));
    wants.push_back({Resources(group.needs()), Duration(group.time_needed()), slots});
  }
  std::ranges::sort(wants, std::greater(), [](const Want& want) {
    const Size size = Size::of(want.needs);
    return std::tuple(size.gpus, size.cores, size.memory);
  });
  return wants;
}

void count_supply(Fleet& fleet, const Workers& workers, std::vector<Want>& wants, Time now) {
  for (const Allocation& allocation : fleet.allocations) {
    const auto found = workers.find(fleet.label(allocation));
    if (allocation.state != State::running || found == workers.end()) continue;
    const pb::Workers::Worker& worker = found->second;
    if (worker.state() == "draining" || worker.state() == "set_aside") continue;
    Resources free(worker.holder().resources());
    free -= Resources(worker.used());
    serve(free, time_left(worker.holder(), now), wants);
  }
  for (Allocation& allocation : fleet.allocations) {
    if (allocation.state >= State::running) continue;
    if (serve(with_named(fleet, allocation.size), longest_task(fleet), wants) || allocation.state != State::queued) {
      allocation.unwanted_since = 0;
    } else if (allocation.unwanted_since == 0) {
      allocation.unwanted_since = to_micros(now);
    } else if (now - from_micros(allocation.unwanted_since) >=
               std::min(longest_unwanted, Duration(fleet.idle_timeout))) {
      allocation.enter(State::stopping, now);
    }
  }
}

Allocation allocation_for(const Fleet& fleet, const Want& want) {
  const Size size = size_for(tasks_for(fleet, want), want);
  // A rented machine is as large as its type, however little waits.
  const Size least = fleet.source.kind == "command" ? fleet.largest : Size();
  return {
      .serial = fleet.last_serial + 1,
      .size = {std::max(size.cores, least.cores), std::max(size.memory, least.memory), std::max(size.gpus, least.gpus)},
      .task = Size::of(want.needs)};
}

std::vector<Allocation> grow(Fleet& fleet, const Workers& workers, std::vector<Want>& wants, Time now) {
  std::vector<Allocation> added;
  for (std::size_t turn = 0; turn < wants.size(); ++turn) {
    // Each failure gives another kind of task the first turn, in case it is one size that is refused.
    const Want& want = wants[(turn + fleet.failures) % wants.size()];
    if (want.slots == 0) continue;
    if (std::string reason = reason_to_refuse(fleet, want); !reason.empty()) {
      fleet.refusal = std::move(reason);
      continue;
    }
    while (want.slots > 0 && may_submit(fleet, now)) {
      if (std::ssize(fleet.allocations) >= fleet.max_workers) {
        give_up_a_misfit(fleet, workers, want, now);
        trade_a_small_one(fleet, workers, want, now);
        break;
      }
      Allocation allocation = allocation_for(fleet, want);
      allocation.submitted = allocation.since = to_micros(now);
      fleet.last_serial = allocation.serial;
      serve(with_named(fleet, allocation.size), longest_task(fleet), wants);
      fleet.allocations.push_back(allocation);
      added.push_back(allocation);
    }
  }
  return added;
}

}  // namespace taskbag::fleet
