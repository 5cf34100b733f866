#pragma once

#include "client/broker.h"
#include "client/connection.h"
#include "client/watches.h"

namespace taskbag::client {

// Sends puts in batches that grow by themselves under load, and drops answers in the same way.
class BagFeed final : public Feed {
 public:
  BagFeed(Connection& connection, Watches& watches, pb::Put settings, std::uint64_t window, Listener* listener);
  ~BagFeed() override;

  void put(std::string_view payload) override;
  void flush() override;
  std::uint64_t durable() const override;
  void follow(std::span<const QueueTaskId> ids) override;
  void forget(QueueTaskId id) override;

 private:
  void send_if_due();
  void on_put(const pb::Reply& reply, std::uint64_t count);
  void send_drops();
  void check();
  template <class Condition>
  void wait(Connection::Lock& lock, Condition condition);

  Connection& connection_;
  Watches& watches_;
  const pb::Put settings_;
  const std::uint64_t window_;
  Listener* listener_;
  std::shared_ptr<Watches::Watch> watch_;  // Null without a listener, and once the connection has been given up.
  pb::Strings batch_;
  std::uint64_t put_ = 0;  // Tasks that have got as far as each of these three.
  std::uint64_t sent_ = 0;
  std::uint64_t durable_ = 0;
  std::size_t bytes_on_the_way_ = 0;
  std::uint64_t open_requests_ = 0;
  std::uint64_t last_put_ = 0;
  std::uint64_t failures_ = 0;
  std::optional<Error> error_;
  bag::IdSet to_drop_;
  bool is_dropping_ = false;
};

}  // namespace taskbag::client
