#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>

#include "bag/bag.h"
#include "dispatch/shortlist.h"

namespace taskbag::dispatch {

inline std::int64_t free_cores(const bag::Holder& worker) {
  return worker.resources[bag::Resources::cores] - worker.used[bag::Resources::cores];
}

// The workers that take tasks, listed by how busy they are. A search costs about the logarithm of their number.
class Pool {
 public:
  using Filter = Shortlist::Filter;

  // The lists follow these three at the next refresh().
  void add(ClientId worker);
  void remove(ClientId worker);
  void touch(ClientId worker) { touched_.insert(worker); }
  void refresh(const bag::Bag& bag);

  const std::set<ClientId>& workers() const { return workers_; }
  // Those who hold more than they can run.
  const std::set<ClientId>& ahead() const { return ahead_; }
  std::int64_t shared_cores() const { return shared_cores_; }
  bool has_free_core() const { return !by_room_.empty(); }

  // Of the workers with a free core: the one with the most of them, among those that have `needs` free.
  std::optional<ClientId> roomiest(const bag::Job& job, const bag::Resources& needs, const Filter& accepts) const;
  // Of the same: the first that would have `needs` if it were idle.
  std::optional<ClientId> large_enough(const bag::Job& job, const bag::Resources& needs, const Filter& accepts) const;
  // Of the others: the one with the fewest tasks in line for each core, if those are fewer than `depth`.
  std::optional<ClientId> least_ahead(const bag::Job& job, const bag::Resources& needs, double depth,
                                      const Filter& accepts) const;
  bool any_full(const Filter& accepts) const;

  // Hides a worker from least_ahead() and any_full(), until it is touched or all are shown again.
  void hide(ClientId worker);
  void show_all() { touched_.merge(hidden_); }

 private:
  struct Member {
    std::string name;
    std::int64_t shared_cores = 0;
  };

  void enter(ClientId id, const bag::Holder& worker);
  void strike(ClientId id);
  void list(ClientId id, const bag::Holder& worker);
  std::optional<ClientId> first(const Shortlist& list, const bag::Job& job, const bag::Resources& needs, double rank,
                                const Filter& accepts) const;

  std::set<ClientId> workers_;
  std::set<ClientId> touched_;
  std::set<ClientId> hidden_;
  std::set<ClientId> ahead_;
  std::unordered_map<ClientId, Member> members_;
  std::set<std::pair<std::string, ClientId>> names_;
  std::int64_t shared_cores_ = 0;
  Shortlist by_room_;
  Shortlist by_id_;
  Shortlist by_depth_;
};

}  // namespace taskbag::dispatch
