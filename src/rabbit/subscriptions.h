#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "rabbit/channel.h"
#include "rabbit/declarer.h"

namespace taskbag::rabbit {

// Keeps a channel consuming from the queues that are wanted, whatever closes it or deletes them.
class Subscriptions {
 public:
  struct Terms {
    std::uint32_t prefetch = 1;
    int priority = 0;  // The broker delivers to a lower one only while the higher ones are full.
    bool operator==(const Terms&) const = default;
  };
  using Declare = std::function<void(const std::string& queue, const Declarer::OnFound&, const Channel::OnClosed&)>;
  struct Handlers {
    Declare declare;
    std::function<void(Held&&)> on_delivery;
    std::function<void()> on_open;
    std::function<void()> on_closed;
    std::function<void(std::string_view consumer)> on_cancel;  // By the broker.
  };

  Subscriptions(net::Loop& loop, Connection& connection, Handlers handlers);

  Channel& channel() { return channel_; }
  // New terms take a new consumer, which starts before the old one is cancelled.
  void set(const std::string& queue, Terms terms);
  void remove_all();
  // It came to a consumer that is no more, so acknowledging it brings no other.
  bool is_outdated(const Delivery& delivery) const { return !queues_by_consumer_.contains(delivery.consumer); }

  // `lock` holds the loop's mutex. Throws what keeps it from consuming, and then gives up that queue.
  void await(std::unique_lock<std::mutex>& lock, const std::string& queue, Duration patience);
  void await_removal(std::unique_lock<std::mutex>& lock, Duration patience);

 private:
  struct Subscription {
    std::optional<Terms> wanted;
    std::optional<Terms> current;
    std::string consumer;
    bool is_changing = false;
    std::optional<Error> refusal;
  };

  void advance(const std::string& queue);
  void advance_all();
  void consume(const std::string& queue, Terms terms);
  void cancel(const std::string& consumer);
  Channel::OnClosed on_failure(const std::string& queue);
  void receive(Delivery&& delivery);
  void lose_all();
  void lose(std::string_view consumer);

  Connection& connection_;
  const Handlers handlers_;
  Channel channel_;
  std::map<std::string, Subscription> subscriptions_;  // None is ever erased.
  std::map<std::string, std::string, std::less<>> queues_by_consumer_;
  std::uint64_t consumers_ = 0;
  std::condition_variable changed_;
  net::Timer retry_;
};

}  // namespace taskbag::rabbit
