#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "rabbit/declarer.h"
#include "rabbit/task_format.h"

namespace taskbag::rabbit {

// Takes single messages for threads that wait, and never one more than is asked for. `lock` holds the loop's mutex.
class Fetcher {
 public:
  // `on_spare` gets a message that came just after its thread had stopped waiting.
  Fetcher(Connection& connection, Duration patience, std::function<void(const Place&, Held&&)> on_spare);

  Channel& channel() { return channel_; }

  // Empty if there was none by the deadline, which is an uptime. Throws once there has been no broker for too long.
  std::optional<Held> fetch(std::unique_lock<std::mutex>& lock, const Place& place, Duration deadline);
  void remove(std::unique_lock<std::mutex>& lock, const Place& place);

 private:
  struct Attempt {
    Place place;
    std::string consumer;
    bool is_looking = true;  // The broker has yet to say whether a message is there now.
    bool is_over = false;
    bool is_abandoned = false;
    std::optional<Held> held;
    std::optional<Closure> closure;
  };
  using Shared = std::shared_ptr<Attempt>;

  void get(const Shared& attempt, bool waits);
  void consume(const Shared& attempt);
  void stop_consuming(Attempt& attempt);
  void deliver(const Shared& attempt, Delivery&& delivery);
  void receive(Delivery&& delivery);
  void lose(std::string_view consumer);
  Channel::OnClosed on_failure(const Shared& attempt);
  void await_channel(std::unique_lock<std::mutex>& lock, Duration deadline);

  Connection& connection_;
  const Duration patience_;
  const std::function<void(const Place&, Held&&)> on_spare_;
  Declarer declarer_;
  Channel channel_;
  std::set<std::string> declared_;
  std::map<std::string, Shared, std::less<>> consuming_;
  std::uint64_t consumers_ = 0;
  std::optional<Delivery> got_;
  std::condition_variable changed_;
};

}  // namespace taskbag::rabbit
