#include "rabbit/subscriptions.h"

#include "client/patience.h"

namespace taskbag::rabbit {

Subscriptions::Subscriptions(net::Loop& loop, Connection& connection, Handlers handlers)
    : connection_(connection),
      handlers_(std::move(handlers)),
      channel_(connection, {.on_open =
                                [this] {
                                  if (handlers_.on_open) handlers_.on_open();
                                  advance_all();
                                },
                            .on_closed = [this](const Closure&) { lose_all(); },
                            .on_delivery = [this](Delivery&& delivery) { receive(std::move(delivery)); },
                            .on_cancel = [this](std::string_view consumer) { lose(consumer); }}),
      retry_(loop, [this] {
        for (auto& [queue, subscription] : subscriptions_) subscription.refusal.reset();
        advance_all();
      }) {}

void Subscriptions::set(const std::string& queue, Terms terms) {
  subscriptions_[queue].wanted = terms;
  subscriptions_[queue].refusal.reset();
  advance(queue);
}

void Subscriptions::remove_all() {
  for (auto& [queue, subscription] : subscriptions_) subscription.wanted.reset();
  advance_all();
  changed_.notify_all();
}

void Subscriptions::await(std::unique_lock<std::mutex>& lock, const std::string& queue, Duration patience) {
  Subscription& subscription = subscriptions_.at(queue);
  const auto is_settled = [&] { return subscription.current || !subscription.wanted; };
  client::wait_for(changed_, lock, patience, [&] { return is_settled() || subscription.refusal; });
  if (is_settled()) return;
  subscription.wanted.reset();
  throw subscription.refusal.value_or(connection_.obstacle().value_or(
      Error(ErrorCode::unreachable, connection_.url().name() + " did not open the queue " + queue + " in time.")));
}

void Subscriptions::await_removal(std::unique_lock<std::mutex>& lock, Duration patience) {
  client::wait_for(changed_, lock, patience, [&] { return queues_by_consumer_.empty(); });
}

void Subscriptions::advance(const std::string& queue) {
  Subscription& subscription = subscriptions_.at(queue);
  if (!channel_.is_open() || subscription.is_changing || subscription.wanted == subscription.current) return;
  if (!subscription.wanted) {
    subscription.current.reset();
    cancel(std::exchange(subscription.consumer, {}));
  } else if (subscription.current) {
    consume(queue, *subscription.wanted);
  } else if (!subscription.refusal) {
    subscription.is_changing = true;
    const auto on_found = [this, queue, &subscription](const auto&) {
      subscription.is_changing = false;
      if (subscription.wanted && channel_.is_open()) consume(queue, *subscription.wanted);
    };
    handlers_.declare(queue, on_found, on_failure(queue));
  }
  connection_.flush_soon();
}

void Subscriptions::advance_all() {
  for (const auto& [queue, subscription] : subscriptions_) advance(queue);
}

void Subscriptions::consume(const std::string& queue, Terms terms) {
  Subscription& subscription = subscriptions_.at(queue);
  subscription.is_changing = true;
  const std::string consumer = std::to_string(++consumers_);
  queues_by_consumer_.emplace(consumer, queue);
  const auto on_reply = [this, queue, consumer, terms, &subscription](const Method&) {
    cancel(std::exchange(subscription.consumer, consumer));
    subscription.current = terms;
    subscription.is_changing = false;
    changed_.notify_all();
    advance(queue);
  };
  const Table arguments = terms.priority != 0 ? Table{{"x-priority", terms.priority}} : Table{};
  channel_.consume(queue, consumer, terms.prefetch, arguments, on_reply, on_failure(queue));
}

void Subscriptions::cancel(const std::string& consumer) {
  if (consumer.empty()) return;
  channel_.cancel(consumer, [this, consumer](const Method&) {
    queues_by_consumer_.erase(consumer);
    changed_.notify_all();
  });
}

Channel::OnClosed Subscriptions::on_failure(const std::string& queue) {
  return [this, &subscription = subscriptions_.at(queue)](const Closure& closure) {
    subscription.is_changing = false;
    if (closure.reply_code != 0) subscription.refusal = closure.error;
    retry_.within(std::chrono::seconds(1));
    changed_.notify_all();
  };
}

void Subscriptions::receive(Delivery&& delivery) {
  const auto found = queues_by_consumer_.find(delivery.consumer);
  // A quorum queue can deliver after it has confirmed a cancellation.
  if (found == queues_by_consumer_.end()) return channel_.requeue(delivery);
  handlers_.on_delivery({std::move(delivery), found->second, os::uptime()});
}

void Subscriptions::lose_all() {
  for (auto& [queue, subscription] : subscriptions_) {
    subscription.current.reset();
    subscription.consumer.clear();
  }
  queues_by_consumer_.clear();
  changed_.notify_all();
  handlers_.on_closed();
}

void Subscriptions::lose(std::string_view consumer) {
  handlers_.on_cancel(consumer);
  const auto found = queues_by_consumer_.find(consumer);
  if (found == queues_by_consumer_.end()) return;
  const std::string queue = std::move(queues_by_consumer_.extract(found).mapped());
  Subscription& subscription = subscriptions_.at(queue);
  if (subscription.consumer != consumer) return;
  subscription.current.reset();
  subscription.consumer.clear();
  advance(queue);
}

}  // namespace taskbag::rabbit
