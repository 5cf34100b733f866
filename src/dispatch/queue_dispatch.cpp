#include "dispatch/queue_dispatch.h"

#include <algorithm>
#include <ranges>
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
  Audience& audience = audiences_[queue];
  audience.steady.insert(consumer);
  Consumer& entry = audience.consumers[consumer];
  entry = {entry.credit + credit, threads, entry.calls + 1, entry.turn != 0 ? entry.turn : ++turns_};
  queues_of_[consumer].insert(queue);
}

void QueueDispatch::add_once(const std::string& queue, ClientId consumer, std::uint32_t count) {
  add_credit(queue, consumer, count, 0);
  Audience& audience = audiences_[queue];
  audience.steady.erase(consumer);
  Consumer& entry = audience.consumers[consumer];
  entry.is_once = true;
  audience.once[entry.turn] = consumer;
}

void QueueDispatch::withdraw(const std::string& queue, ClientId consumer) {
  Audience& audience = audiences_[queue];
  if (const auto entry = audience.consumers.extract(consumer)) audience.once.erase(entry.mapped().turn);
  audience.steady.erase(consumer);
  if (audience.consumers.empty()) audiences_.erase(queue);
  queues_of_[consumer].erase(queue);
  if (queues_of_[consumer].empty()) queues_of_.erase(consumer);
}

void QueueDispatch::withdraw(ClientId consumer) {
  for (const std::string& queue : queues_of(consumer)) withdraw(queue, consumer);
}

// Raises the consumers that hold least towards one level, as often as it takes.
void QueueDispatch::assign(const bag::Bag& bag, const std::string& name, const Grant& grant) {
  const bag::Queue* queue = bag.queue(name);
  const auto audience = audiences_.find(name);
  if (queue == nullptr || audience == audiences_.end()) return;
  auto& [consumers, steady, once] = audience->second;
  while (queue->has_ready()) {
    // What each holds here, and in all, and its turn.
    std::vector<std::tuple<std::uint64_t, std::uint64_t, std::uint64_t, ClientId>> hungry;
    std::uint64_t total = queue->ready_count();
    for (const ClientId id : steady) {
      const Consumer& consumer = consumers[id];
      const bag::Queue::Held& held = queue->held_by(id);
      const bool is_fed = held.bytes >= held_bytes && consumer.threads != 0 && held.ids.size() >= consumer.threads;
      if (consumer.credit == 0 || is_fed) continue;
      hungry.emplace_back(held.ids.size(), load(bag, id, consumer.threads), consumer.turn, id);
      total += held.ids.size();
    }
    const std::uint64_t sharers = hungry.size() + once.size();
    if (sharers == 0) return;
    for (const auto& [turn, id] : once | std::views::take(queue->ready_count())) hungry.emplace_back(0, 0, turn, id);
    std::ranges::sort(hungry);
    const std::uint64_t level = (total + sharers - 1) / sharers;
    for (const auto& [held, in_all, place, id] : hungry) {
      if (held >= level || !queue->has_ready()) break;
      auto& [credit, threads, calls, turn, is_once] = consumers[id];
      once.erase(turn);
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
  for (const auto& [id, consumer] : audiences_.at(name).consumers) {
    const std::uint64_t held = load(bag, id, consumer.threads);
    if (consumer.threads != 0 && held > consumer.threads && !queue->held_by(id).ids.empty()) hoarders.push_back(id);
    anyone_idle |= consumer.credit > 0 && (consumer.threads == 0 || held < consumer.threads);
  }
  if (!anyone_idle) hoarders.clear();
  return hoarders;
}

bool QueueDispatch::is_shared(const std::string& queue) const {
  const auto found = audiences_.find(queue);
  return found != audiences_.end() && found->second.consumers.size() > 1;
}

std::set<std::string> QueueDispatch::queues_of(ClientId consumer) const {
  const auto found = queues_of_.find(consumer);
  return found == queues_of_.end() ? std::set<std::string>() : found->second;
}

}  // namespace taskbag::dispatch
