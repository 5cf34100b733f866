#include "dispatch/pool.h"

#include <limits>

namespace taskbag::dispatch {

namespace {

using bag::Resources;

constexpr double any_rank = std::numeric_limits<double>::infinity();

}  // namespace

void Pool::add(ClientId worker) {
  workers_.insert(worker);
  touch(worker);
}

void Pool::remove(ClientId worker) {
  if (workers_.erase(worker) > 0) touch(worker);
}

void Pool::refresh(const bag::Bag& bag) {
  for (const ClientId id : std::exchange(touched_, {})) {
    hidden_.erase(id);
    if (workers_.contains(id)) {
      const bag::Holder& worker = *bag.holder(id);
      enter(id, worker);
      list(id, worker);
    } else {
      strike(id);
    }
  }
}

// A worker may join again under another name, or with other resources.
void Pool::enter(ClientId id, const bag::Holder& worker) {
  const auto [entry, is_new] = members_.try_emplace(id);
  Member& member = entry->second;
  const std::int64_t cores = worker.profile.is_private() ? 0 : worker.resources[Resources::cores];
  shared_cores_ += cores - std::exchange(member.shared_cores, cores);
  if (!is_new && member.name == worker.profile.name()) return;
  names_.erase({std::exchange(member.name, worker.profile.name()), id});
  names_.emplace(member.name, id);
}

void Pool::strike(ClientId id) {
  const auto member = members_.extract(id);
  if (!member) return;
  shared_cores_ -= member.mapped().shared_cores;
  names_.erase({member.mapped().name, id});
  ahead_.erase(id);
  for (Shortlist* list : {&by_room_, &by_id_, &by_depth_}) list->erase(id);
}

void Pool::list(ClientId id, const bag::Holder& worker) {
  const std::int64_t room = free_cores(worker);
  const std::int64_t cores = worker.resources[Resources::cores];
  if (room > 0) {
    Resources free = worker.resources;
    free -= worker.used;
    by_room_.set(id, static_cast<double>(-room), free);
    by_id_.set(id, 0, worker.resources);
  } else {
    by_room_.erase(id);
    by_id_.erase(id);
  }
  if (room <= 0 && cores > 0) {
    by_depth_.set(id, static_cast<double>(-room) / static_cast<double>(cores), worker.resources);
  } else {
    by_depth_.erase(id);
  }
  if (room < 0) {
    ahead_.insert(id);
  } else {
    ahead_.erase(id);
  }
}

void Pool::hide(ClientId worker) {
  by_depth_.erase(worker);
  hidden_.insert(worker);
}

// A job that is bound to a worker would turn down all the others one by one, so its own is looked up.
std::optional<ClientId> Pool::first(const Shortlist& list, const bag::Job& job, const Resources& needs, double rank,
                                    const Filter& accepts) const {
  const pb::JobSpec& spec = job.spec();
  Shortlist::Place limit(rank, {});
  if (spec.owner() == 0 && spec.on_worker().empty()) return list.first(needs, limit, accepts);
  std::optional<ClientId> found;
  const auto consider = [&](ClientId id) {
    const auto place = list.place_of(id, needs);
    if (!place || *place >= limit || !accepts(id)) return;
    limit = *place;
    found = id;
  };
  if (spec.owner() != 0) {
    consider(ClientId{spec.owner()});
    return found;
  }
  for (auto named = names_.lower_bound({spec.on_worker(), {}});
       named != names_.end() && named->first == spec.on_worker(); ++named) {
    consider(named->second);
  }
  return found;
}

std::optional<ClientId> Pool::roomiest(const bag::Job& job, const Resources& needs, const Filter& accepts) const {
  return first(by_room_, job, needs, any_rank, accepts);
}

std::optional<ClientId> Pool::large_enough(const bag::Job& job, const Resources& needs, const Filter& accepts) const {
  return first(by_id_, job, needs, any_rank, accepts);
}

std::optional<ClientId> Pool::least_ahead(const bag::Job& job, const Resources& needs, double depth,
                                          const Filter& accepts) const {
  return first(by_depth_, job, needs, depth, accepts);
}

bool Pool::any_full(const Filter& accepts) const { return by_depth_.first({}, {any_rank, {}}, accepts).has_value(); }

}  // namespace taskbag::dispatch
