#include "dispatch/shortlist.h"

#include <algorithm>

namespace taskbag::dispatch {

void Shortlist::set(ClientId worker, double rank, const bag::Resources& has) {
  if (!leaves_.contains(worker)) {
    if (vacant_.empty()) grow();
    leaves_[worker] = vacant_.back();
    vacant_.pop_back();
  }
  const std::size_t leaf = leaves_[worker];
  Branch& branch = tree_[width() + leaf];
  if (branch.first == Place(rank, worker) && branch.most == has) return;
  branch.first = {rank, worker};
  branch.most = has;
  sum_up_above(leaf);
}

void Shortlist::erase(ClientId worker) {
  const auto entry = leaves_.extract(worker);
  if (!entry) return;
  vacant_.push_back(entry.mapped());
  tree_[width() + entry.mapped()].first.reset();
  sum_up_above(entry.mapped());
}

void Shortlist::grow() {
  const std::size_t before = width();
  std::vector<Branch> old = std::exchange(tree_, std::vector<Branch>(std::max<std::size_t>(4 * before, 2)));
  for (std::size_t leaf = 0; leaf < before; ++leaf) tree_[width() + leaf] = std::move(old[before + leaf]);
  for (std::size_t leaf = width(); leaf > before; --leaf) vacant_.push_back(leaf - 1);
  for (std::size_t branch = width() - 1; branch > 0; --branch) sum_up(branch);
}

void Shortlist::sum_up(std::size_t branch) {
  const Branch* one = &tree_[2 * branch];
  const Branch* other = &tree_[(2 * branch) + 1];
  if (!one->first) std::swap(one, other);
  Branch& both = tree_[branch];
  both.first = one->first;
  if (!one->first) return;
  both.most = one->most;
  if (!other->first) return;
  both.first = std::min(one->first, other->first);
  for (const auto& [name, amount] : other->most.amounts()) {
    if (amount > both.most[name]) both.most.set(name, amount);
  }
}

void Shortlist::sum_up_above(std::size_t leaf) {
  for (std::size_t branch = (width() + leaf) / 2; branch > 0; branch /= 2) sum_up(branch);
}

std::optional<Shortlist::Place> Shortlist::place_of(ClientId worker, const bag::Resources& needs) const {
  const auto leaf = leaves_.find(worker);
  if (leaf == leaves_.end()) return std::nullopt;
  const Branch& branch = tree_[width() + leaf->second];
  return branch.most.covers(needs) ? branch.first : std::nullopt;
}

std::optional<ClientId> Shortlist::first(const bag::Resources& needs, Place limit, const Filter& accepts) const {
  std::optional<ClientId> found;
  const auto search = [&](const auto& deeper, std::size_t index) -> void {
    const Branch& branch = tree_[index];
    if (!branch.first || *branch.first >= limit || !branch.most.covers(needs)) return;
    if (index < width()) {
      const std::size_t better = (2 * index) + (tree_[2 * index].first == branch.first ? 0 : 1);
      deeper(deeper, better);
      deeper(deeper, better ^ 1U);
    } else if (accepts(branch.first->second)) {
      limit = *branch.first;
      found = limit.second;
    }
  };
  if (!empty()) search(search, 1);
  return found;
}

}  // namespace taskbag::dispatch
