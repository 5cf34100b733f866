#include "dispatch/queue_dispatch.h"

#include <algorithm>
#include <tuple>

namespace taskbag::dispatch {

namespace {

constexpr std::uint64_t delivery_tasks = 16'384;
constexpr std::uint64_t delivery_bytes = 256 * KiB;
// Credit counts tasks, so this keeps large ones from filling a consumer's memory.
constexpr std::uint64_t held_bytes = 32 * MiB;

// How many tasks a consumer holds of all its queues. It stops counting beyond `enough`.
std::uint64_t load(const bag::Bag& bag, ClientId consumer, std::uint64_t enough) {
  const bag::Holder* holder = bag.holder(consumer);
  std::uint64_t held = 0;
  if (holder == nullptr) return held;
  for (auto name = holder->queues.begin(); name != holder->queues.end() && held <= enough; ++name) {
    held += bag.queue(*name)->held_by(consumer).ids.size();
  }
  return held;
}

}  // namespace

void QueueDispatch::add_credit(const std::string& queue, ClientId consumer, std::uint32_t credit,
                               std::uint32_t threads) {
  Consumer& entry = consumers_[queue][consumer];
  entry = {entry.credit + credit, threads, entry.calls + 1, entry.turn != 0 ? entry.turn : ++turns_};
  queues_of_[consumer].insert(queue);
}

void QueueDispatch::add_once(const std::string& queue, ClientId consumer, std::uint32_t count) {
  add_credit(queue, consumer, count, 0);
  consumers_[queue][consumer].is_once = true;
}

void QueueDispatch::withdraw(const std::string& queue, ClientId consumer) {
  consumers_[queue].erase(consumer);
  if (consumers_[queue].empty()) consumers_.erase(queue);
  queues_of_[consumer].erase(queue);
  if (queues_of_[consumer].empty()) queues_of_.erase(consumer);
}

void QueueDispatch::withdraw(ClientId consumer) {
  for (const std::string& queue : queues_of(consumer)) withdraw(queue, consumer);
}

// Raises the consumers that hold least towards one level, as often as it takes.
void QueueDispatch::assign(const bag::Bag& bag, const std::string& name, const Grant& grant) {
  const bag::Queue* queue = bag.queue(name);
  const auto consumers = consumers_.find(name);
  if (queue == nullptr || consumers == consumers_.end()) return;
  while (queue->has_ready()) {
    // What each holds here, and in all, and its turn.
    std::vector<std::tuple<std::uint64_t, std::uint64_t, std::uint64_t, ClientId>> hungry;
    std::uint64_t total = queue->ready_count();
    for (const auto& [id, consumer] : consumers->second) {
      const bag::Queue::Held& held = queue->held_by(id);
      const bool is_fed = held.bytes >= held_bytes && consumer.threads != 0 && held.ids.size() >= consumer.threads;
      if (consumer.credit == 0 || is_fed) continue;
      hungry.emplace_back(held.ids.size(), load(bag, id, consumer.threads), consumer.turn, id);
      total += held.ids.size();
    }
    if (hungry.empty()) return;
    std::ranges::sort(hungry);
    const std::uint64_t level = (total + hungry.size() - 1) / hungry.size();
    for (const auto& [held, in_all, place, id] : hungry) {
      if (held >= level || !queue->has_ready()) break;
      auto& [credit, threads, calls, turn, is_once] = consumers->second[id];
      turn = ++turns_;
      pb::Record::QueueLease lease;
      lease.set_queue(name);
      lease.set_holder(number(id));
      for (const bag::Range range : queue->next(std::min({credit, level - held, delivery_tasks}), delivery_bytes)) {
        bag::append(*lease.mutable_ranges(), range);
        credit -= range.size();
      }
      grant(std::move(lease));
      if (is_once) credit = 0;
      // One that takes tasks by the call gets at least one for each call.
      if (threads == 0 && queue->held_by(id).bytes >= held_bytes) credit = std::min(credit, calls - 1);
      calls = std::min(calls, credit);
    }
  }
}

std::vector<ClientId> QueueDispatch::hoarders(const bag::Bag& bag, const std::string& name) const {
  const bag::Queue* queue = bag.queue(name);
  if (queue == nullptr || !is_shared(name)) return {};
  std::vector<ClientId> hoarders;
  bool anyone_idle = false;
  for (const auto& [id, consumer] : consumers_.at(name)) {
    const std::uint64_t held = load(bag, id, consumer.threads);
    if (consumer.threads != 0 && held > consumer.threads && !queue->held_by(id).ids.empty()) hoarders.push_back(id);
    anyone_idle |= consumer.credit > 0 && (consumer.threads == 0 || held < consumer.threads);
  }
  if (!anyone_idle) hoarders.clear();
  return hoarders;
}

bool QueueDispatch::is_shared(const std::string& queue) const {
  const auto found = consumers_.find(queue);
  return found != consumers_.end() && found->second.size() > 1;
}

std::set<std::string> QueueDispatch::queues_of(ClientId consumer) const {
  const auto found = queues_of_.find(consumer);
  return found == queues_of_.end() ? std::set<std::string>() : found->second;
}

}  // namespace taskbag::dispatch
