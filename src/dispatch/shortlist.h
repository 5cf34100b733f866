#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "bag/resources.h"
#include "taskbag/ids.h"

namespace taskbag::dispatch {

// Finds the first of many workers that has enough for a task. They are the leaves of a tree in which each branch knows
// its first worker and the most that any has of each resource, so that a search passes over whole branches.
class Shortlist {
 public:
  // The lowest rank is first, and of equals the lowest id.
  using Place = std::pair<double, ClientId>;
  using Filter = std::function<bool(ClientId)>;

  void set(ClientId worker, double rank, const bag::Resources& has);
  void erase(ClientId worker);

  bool empty() const { return leaves_.empty(); }
  // Empty unless the worker is listed and has enough.
  std::optional<Place> place_of(ClientId worker, const bag::Resources& needs) const;
  // Of those who come before `limit`. Each that `accepts` turns down costs one more step.
  std::optional<ClientId> first(const bag::Resources& needs, Place limit, const Filter& accepts) const;

 private:
  struct Branch {
    std::optional<Place> first;
    bag::Resources most;
  };

  std::size_t width() const { return tree_.size() / 2; }
  void grow();
  void sum_up(std::size_t branch);
  void sum_up_above(std::size_t leaf);

  std::vector<Branch> tree_;  // The root is at 1, and the second half holds the leaves.
  std::unordered_map<ClientId, std::size_t> leaves_;
  std::vector<std::size_t> vacant_;
};

}  // namespace taskbag::dispatch
