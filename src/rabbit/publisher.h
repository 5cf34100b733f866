#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>

#include "rabbit/declarer.h"
#include "rabbit/task_format.h"

namespace taskbag::rabbit {

// Stores messages with publisher confirms, on a connection that does nothing else: a resource alarm blocks only those
// that publish. It declares their queues, keeps the order within each, and sends again what a lost connection left
// unconfirmed. All but the constructor need the loop's mutex.
class Publisher {
 public:
  // Called once, by the loop. The error is null if the broker has confirmed the message.
  using OnConfirm = std::function<void(const Error* error)>;

  // Messages fail once there has been no broker for the address's patience. The loop must not be running yet.
  Publisher(net::Loop& loop, const Address& address);

  Connection& connection() { return connection_; }

  // Neither waits, nor limits how much is on its way. put() throws `bad_input` for what RabbitMQ cannot do.
  QueueTaskId put(std::string_view queue, std::string_view payload, const PutOptions& options, OnConfirm on_confirm);
  void send(Parcel parcel, OnConfirm on_confirm);

 private:
  struct Pending {
    Parcel parcel;
    OnConfirm on_confirm;
    bool is_returned = false;
  };
  // A channel of the pool. Each queue keeps to one.
  struct Lane {
    explicit Lane(Publisher& publisher);

    Channel channel;
    std::uint64_t published = 0;
    std::map<std::uint64_t, Pending> unconfirmed;
  };

  Lane& lane_for(const std::string& name);
  void enqueue(Pending&& pending);
  void publish(const std::string& name, Pending&& pending);
  void declare(const std::string& name);
  void release(const std::string& name);
  void reject(const std::string& name, const Error& error);
  void open(Lane& lane);
  void confirm(Lane& lane, std::uint64_t tag, bool with_earlier, bool is_stored);
  void recover(Lane& lane, const Closure& closure);
  void mind_patience();
  void give_up();

  const Duration patience_;
  Connection connection_;
  Declarer declarer_{connection_};
  std::deque<Lane> lanes_;
  std::set<std::string> declared_;
  std::set<std::string> declaring_;
  std::map<std::string, std::deque<Pending>> waiting_;  // For their queue to be declared, or their lane to open.
  QueueTaskId last_id_;
  net::Timer give_up_;
};

}  // namespace taskbag::rabbit
