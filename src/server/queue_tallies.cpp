#include "server/queue_tallies.h"

#include <algorithm>
#include <ranges>

namespace taskbag::server {

namespace {

constexpr Duration short_while = std::chrono::minutes(10);
constexpr std::size_t emptied_kept = 1000;

}  // namespace

QueueTallies::Tally& QueueTallies::use(const std::string& queue) {
  if (tallies_.size() >= next_drop_) drop_emptied();
  Tally& tally = tallies_[queue];
  tally.last_use = context_.ledger.now();
  return tally;
}

QueueTallies::Tally QueueTallies::of(const std::string& queue) const {
  const auto found = tallies_.find(queue);
  return found != tallies_.end() ? found->second : Tally();
}

std::optional<std::string> QueueTallies::recent_after(const std::string& queue) const {
  const auto found = std::find_if(tallies_.upper_bound(queue), tallies_.end(), [&](const auto& entry) {
    return entry.second.last_use + short_while > context_.ledger.now() || context_.bag().queue(entry.first) != nullptr;
  });
  return found != tallies_.end() ? std::optional(found->first) : std::nullopt;
}

void QueueTallies::drop_emptied() {
  std::multimap<Time, std::string, std::greater<>> emptied;
  for (const auto& [name, tally] : tallies_) {
    if (context_.bag().queue(name) == nullptr) emptied.emplace(tally.last_use, name);
  }
  for (const auto& [time, name] : emptied | std::views::drop(emptied_kept)) tallies_.erase(name);
  next_drop_ = 2 * std::max(tallies_.size(), emptied_kept);
}

}  // namespace taskbag::server
