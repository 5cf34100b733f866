#include "server/roster.h"

#include <fmt/core.h>

#include <algorithm>

#include "os/clock.h"
#include "os/host.h"

namespace taskbag::server {

using namespace std::chrono_literals;

namespace {

// A client whose dial was not answered tries again within this time.
constexpr Duration longest_lull = 15s;

}  // namespace

Roster::Roster(Context& context, WorkerService& workers, QueueService& queues)
    : context_(context), workers_(workers), queues_(queues), check_(context.loop, [this] { dismiss_overdue(); }) {
  std::vector<ClientId> dead;
  for (const auto& [id, holder] : context_.bag().holders()) {
    if (is_borrower(holder)) continue;
    allow(id, std::max(context_.options.lease, 2 * limits::rejoin), false);
    awaited_.insert(id);
    if (!os::may_be_alive(holder.profile.pid())) dead.push_back(id);
  }
  for (const ClientId id : dead) dismiss(id);
}

pb::Leases Roster::join(const Switchboard::Caller& caller, pb::Join join) {
  pb::Holder& holder = *join.mutable_holder();
  check_name("worker", holder.name());
  if (!holder.group().empty()) check_name("group", holder.group());
  for (const pb::Resource& resource : holder.resources()) check_name("resource", resource.name());
  for (const pb::QueueLeases& leases : join.leases().queues()) bag::spans_in(leases.spans());
  holder.set_pid(caller.pid);
  holder.clear_lease();
  const Duration time_left = std::min<Duration>(Duration(join.time_left()), std::chrono::years(100));
  holder.set_ends_at(time_left > 0s ? to_micros(context_.ledger.now() + time_left) : 0);
  if (!holder.allocation().empty()) check_name("machine", holder.allocation());
  enrol(caller.id, std::move(holder));
  allow(caller.id, context_.options.lease, true);
  if (awaited_.erase(caller.id) > 0 && ++returned_ > limits::strangers) crowd_until_ = os::uptime() + longest_lull;
  pb::Leases outdated;
  workers_.reconcile(caller.id, join.leases(), outdated);
  queues_.reconcile(caller.id, join.leases(), outdated);
  return outdated;
}

void Roster::expect_owner(ClientId owner, std::uint32_t pid) {
  if (owner == ClientId{} || present_.contains(owner)) return;
  pb::Holder holder;
  holder.set_is_private(true);
  holder.set_pid(pid);
  enrol(owner, std::move(holder));
  allow(owner, std::max(context_.options.lease, 2 * limits::rejoin), false);
}

void Roster::enrol(ClientId client, pb::Holder holder) {
  if (queues_.has_borrower(client)) throw Error(ErrorCode::conflict, "A worker cannot have the id of a borrower.");
  const bag::Holder* known = context_.bag().holder(client);
  if (known != nullptr && known->profile.SerializeAsString() == holder.SerializeAsString()) return;
  pb::Record record;
  record.mutable_joined()->set_id(number(client));
  *record.mutable_joined()->mutable_holder() = std::move(holder);
  context_.ledger.record(std::move(record));
}

void Roster::check_joined(ClientId client) const {
  const auto found = present_.find(client);
  if (found == present_.end() || !found->second.connected) {
    throw Error(ErrorCode::bad_input, "A client must join before it can hold leases.");
  }
}

void Roster::heard(ClientId client) {
  const auto found = present_.find(client);
  if (found != present_.end() && found->second.connected) allow(client, context_.options.lease, true);
}

void Roster::disconnect(ClientId client) {
  const auto found = present_.find(client);
  if (found != present_.end() && found->second.connected) allow(client, limits::rejoin, false);
}

void Roster::allow(ClientId client, Duration time, bool connected) {
  const Duration deadline = os::uptime() + time;
  Presence& presence = present_[client];
  presence.deadline = deadline;
  presence.connected = connected;
  if (deadline >= presence.look_at) return;
  looks_.erase({std::exchange(presence.look_at, deadline), client});
  looks_.emplace(deadline, client);
  check_by(deadline);
}

void Roster::check_by(Duration deadline) {
  if (deadline >= next_check_) return;
  next_check_ = deadline;
  check_.after(std::max(deadline - os::uptime(), Duration()));
}

void Roster::dismiss(ClientId client) {
  const auto presence = present_.extract(client);
  if (!presence) return;
  looks_.erase({presence.mapped().look_at, client});
  awaited_.erase(client);
  workers_.lapse(client);
  queues_.lapse(client);
  pb::Record record;
  record.set_left(number(client));
  context_.ledger.record(std::move(record));
}

void Roster::evict(ClientId client) {
  present_.try_emplace(client);
  dismiss(client);
  context_.switchboard.hang_up(client);
}

bool Roster::is_excused(ClientId client, Duration now) const {
  // Thousands take a while to get through the door, and while they keep coming this one may be among them.
  if (awaited_.contains(client)) return now < crowd_until_;
  // Nobody else may run a private worker's tasks, so a `run` that the user has suspended keeps them.
  return context_.switchboard.is_on_hold(client) ||
         (context_.bag().holder(client)->profile.is_private() && present_.at(client).connected);
}

void Roster::dismiss_overdue() {
  context_.ledger.tick();
  const Duration now = os::uptime();
  // If it is this server that was paused or busy, their heartbeats may be waiting to be read.
  const bool was_away = now - std::exchange(next_check_, Duration::max()) > 250ms;
  while (!looks_.empty() && looks_.begin()->first <= now) {
    const ClientId id = looks_.extract(looks_.begin()).value().second;
    Presence& presence = present_.at(id);
    presence.look_at = Duration::max();
    if (presence.deadline > now || was_away || is_excused(id, now)) {
      allow(id, presence.deadline > now ? presence.deadline - now : limits::rejoin, presence.connected);
      continue;
    }
    const pb::Holder& holder = context_.bag().holder(id)->profile;
    if (context_.options.on_notice) context_.options.on_notice(fmt::format("Lost the worker {}.", holder.name()));
    dismiss(id);
    context_.switchboard.hang_up(id);
  }
  if (!looks_.empty()) check_by(looks_.begin()->first);
  context_.wake();
}

pb::Workers Roster::list() const {
  const bag::Bag& bag = context_.bag();
  std::set<ClientId> set_aside;
  for (const JobId job : workers_.dispatch().probation().jobs_in_doubt()) {
    for (const ClientId id : workers_.dispatch().probation().set_aside(job)) set_aside.insert(id);
  }
  pb::Workers list;
  for (const auto& [id, holder] : bag.holders()) {
    if (holder.profile.name().empty()) continue;
    pb::Workers::Worker& row = *list.add_workers();
    *row.mutable_holder() = holder.profile;
    bag::Resources used;
    std::uint64_t running = 0;
    for (const auto& [job_id, task] : holder.tasks) {
      const bag::Job& job = *bag.job(job_id);
      if (job.state(task).state != pb::RUNNING) continue;
      used += job.needs(job.tasks().policy(task));
      ++running;
    }
    for (const std::string& queue : holder.queues) running += bag.queue(queue)->held_by(id).ids.size();
    for (const std::string& queue : queues_.queues_of(id)) row.add_queues(queue);
    *row.mutable_used() = used.to_list();
    row.set_running(static_cast<std::uint32_t>(running));
    row.set_state(!present_.at(id).connected ? "away"
                  : workers_.is_draining(id) ? "draining"
                  : set_aside.contains(id)   ? "set_aside"
                  : running > 0              ? "busy"
                                             : "idle");
  }
  return list;
}

}  // namespace taskbag::server
