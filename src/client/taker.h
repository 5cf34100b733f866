#pragma once

#include <list>
#include <memory>

#include "client/broker.h"
#include "client/connection.h"

namespace taskbag::client {

// Matches what the server pushes with the takes and reads that are waiting for it.
class Taker {
 public:
  explicit Taker(Connection& connection) : connection_(connection) {}

  std::vector<Broker::Taken> take(const std::string& queue, std::size_t most, Duration timeout);
  std::optional<std::string> read(const std::string& queue, Duration timeout);

  // These two need the connection's lock.
  void on_ready();
  void on_push(const pb::Reply& reply);

 private:
  struct Call {
    std::string queue;
    std::size_t most = 0;  // 0 for a read.
    std::vector<Broker::Taken> tasks;
    std::optional<Error> refusal;
    bool is_known = false;  // The server has seen it, and has sent or set aside whatever was there.
  };
  using Calls = std::list<std::shared_ptr<Call>>;

  std::vector<Broker::Taken> await(const std::string& queue, std::size_t most, Duration timeout);
  void ask(const std::shared_ptr<Call>& call);
  void withdraw(Connection::Lock& lock, const Call& call, Duration timeout);
  void hand_out(const pb::Delivery& delivery);

  Connection& connection_;
  Calls calls_;
  std::uint64_t connections_ = 0;
};

}  // namespace taskbag::client
