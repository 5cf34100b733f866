#pragma once

#include <list>
#include <memory>
#include <span>

#include "client/connection.h"

namespace taskbag::client {

// The inside of a Client: it matches what the server pushes with the calls that are waiting for it.
class Taker : public std::enable_shared_from_this<Taker> {
 public:
  explicit Taker(Address address);

  Connection& connection() { return connection_; }

  std::vector<Task> take(const std::string& queue, std::size_t most, Duration timeout);
  std::optional<std::string> read(const std::string& queue, Duration timeout);
  // Fails the tasks if there is an error, and else finishes them.
  static void settle(std::span<Task> tasks, std::optional<std::string_view> error, const Results& results = {});
  static void give_back(Task& task);

 private:
  struct Call {
    std::string queue;
    std::size_t most = 0;  // 0 for a read.
    std::vector<Task> tasks;
    std::optional<Error> refusal;
    bool is_known = false;  // The server has seen it, and has sent or set aside whatever was there.
  };
  using Calls = std::list<std::shared_ptr<Call>>;

  std::vector<Task> await(const std::string& queue, std::size_t most, Duration timeout);
  void ask(const std::shared_ptr<Call>& call);
  void withdraw(Connection::Lock& lock, const Call& call, Duration timeout);
  void on_push(pb::Reply& reply);
  void hand_out(const pb::Delivery& delivery);

  Calls calls_;
  std::uint64_t connections_ = 0;
  Connection connection_;
};

}  // namespace taskbag::client
