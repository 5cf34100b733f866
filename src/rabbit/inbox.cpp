#include "rabbit/inbox.h"

#include <algorithm>

#include "os/clock.h"

namespace taskbag::rabbit {

namespace {

using namespace std::chrono_literals;

constexpr Duration tick_time = 50ms;
constexpr Duration long_wait = 1s;
constexpr Duration between_looks = 500ms;
constexpr Duration brief_work = 100us;

}  // namespace

Inbox::Inbox(net::Loop& loop, client::LoopThread& thread, Connection& connection, Size size, Handlers handlers)
    : thread_(thread),
      connection_(connection),
      size_(size),
      handlers_(std::move(handlers)),
      subscriptions_(loop, connection,
                     {handlers_.declare, [this](Held&& held) { receive(std::move(held)); }, handlers_.on_open,
                      [this] { waiting_.clear(); }, [this](std::string_view consumer) { surrender(consumer); }}),
      tick_(loop, [this] { tick(); }) {}

void Inbox::listen(std::unique_lock<std::mutex>& lock, const std::string& queue, Duration patience) {
  if (is_closed_) return;
  subscriptions_.set(queue, {size_.prefetch});
  thread_.summon();
  subscriptions_.await(lock, queue, patience);
}

void Inbox::wake() {
  if (waiting_.empty()) return;
  has_news_ = true;
  has_reader_ ? thread_.nudge() : news_.notify_one();
}

// One idle thread reads the socket itself, which saves waking it.
std::optional<Inbox::Running::iterator> Inbox::start(std::unique_lock<std::mutex>& lock) {
  while (!is_closed_ && waiting_.empty()) {
    connection_.flush();
    if (std::exchange(has_reader_, true)) {
      news_.wait(lock);
      continue;
    }
    has_news_ = false;
    lock.unlock();
    thread_.visit([this] { return has_news_ || is_closed_; });
    lock.lock();
    has_reader_ = false;
  }
  if (is_closed_) return std::nullopt;
  running_.splice(running_.end(), waiting_, waiting_.begin());
  has_started_ = true;
  if (has_waiting() || !was_brief_) news_.notify_one();
  return std::prev(running_.end());
}

Held Inbox::end(Running::iterator held, Duration time_taken) {
  was_brief_ = time_taken < brief_work;
  Held ended = std::move(*held);
  running_.erase(held);
  return ended;
}

void Inbox::close() {
  is_closed_ = true;
  subscriptions_.remove_all();
  news_.notify_all();
  thread_.nudge();
  thread_.summon();
}

void Inbox::drain(std::unique_lock<std::mutex>& lock) {
  close();
  subscriptions_.await_removal(lock, 1s);
  give_back([](const Held&) { return true; });
  channel().send_acks();
}

void Inbox::receive(Held&& held) {
  if (!tick_.pending()) tick_.after(tick_time);
  if (handlers_.admits(held)) waiting_.push_back(std::move(held));
}

// From 4.3 on, RabbitMQ enforces consumer_timeout by cancelling the consumer, and ignores a late acknowledgement. It
// does not say what it has taken back, so all goes back.
void Inbox::surrender(std::string_view consumer) {
  if (!handlers_.loses_when_cancelled) return;
  const auto lose = [&](Held& held) {
    if (held.delivery.consumer != consumer) return false;
    channel().requeue(held.delivery);
    held.delivery.life = UINT64_MAX;
    return true;
  };
  std::ranges::for_each(running_, lose);
  waiting_.remove_if(lose);
}

void Inbox::tick() {
  const Duration now = os::uptime();
  const bool is_busy = running_.size() >= size_.threads;
  const bool has_started = std::exchange(has_started_, false);
  const bool is_stalled = is_busy && has_waiting() && (!has_started || now - waiting_.front().arrival > long_wait);
  if (is_stalled && now >= next_look_ && !is_closed_) {
    next_look_ = now + between_looks;
    look_for_idle_peers();
  }
  if (is_busy || is_closed_) {
    give_back([&](const Held& held) {
      if (now - held.arrival > longest_hold) narrow(held.queue);
      const bool is_unwanted = is_closed_ || narrowed_.contains(held.queue);
      return subscriptions_.is_outdated(held.delivery) ? is_unwanted : now - held.arrival > longest_hold + long_wait;
    });
  }
  idle_ticks_ = is_busy ? 0 : idle_ticks_ + 1;
  if (idle_ticks_ >= 2) {
    for (const std::string& queue : std::exchange(narrowed_, {})) {
      if (!is_closed_) subscriptions_.set(queue, {size_.prefetch});
    }
  }
  if (handlers_.on_tick) handlers_.on_tick();
  channel().send_acks();
  connection_.flush();
  if (has_waiting() || !running_.empty() || is_narrowed()) tick_.after(tick_time);
}

// Another consumer of a queue that is empty has room. Without one, what waits here keeps its place.
void Inbox::look_for_idle_peers() {
  for (const Held& held : waiting_) {
    if (!looked_at_.insert(held.queue).second) continue;
    const auto on_found = [this, queue = held.queue](const amqp_queue_declare_ok_t& state) {
      looked_at_.erase(queue);
      if (state.consumer_count < 2 || state.message_count > 0) return;
      if (!narrowed_.contains(queue)) return narrow(queue);
      give_back([&](const Held& each) { return each.queue == queue; });
    };
    handlers_.declare(held.queue, on_found, [this, queue = held.queue](const Closure&) { looked_at_.erase(queue); });
  }
}

void Inbox::narrow(const std::string& queue) {
  if (is_closed_ || !narrowed_.insert(queue).second) return;
  subscriptions_.set(queue, {.prefetch = std::min(size_.threads + 1, size_.prefetch), .priority = -1});
  if (!tick_.pending()) tick_.after(tick_time);
}

void Inbox::give_back(const std::function<bool(const Held&)>& is_chosen) {
  for (auto held = waiting_.begin(); held != waiting_.end();) {
    if (is_chosen(*held)) {
      handlers_.give_back(std::move(*held));
      held = waiting_.erase(held);
    } else {
      ++held;
    }
  }
}

}  // namespace taskbag::rabbit
