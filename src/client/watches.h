#pragma once

#include <list>
#include <memory>
#include <span>

#include "client/connection.h"

namespace taskbag::client {

std::vector<Listed> listed_in(const pb::Outcomes& outcomes);

// Those on one connection who are waiting for tasks to end. It needs the connection's lock.
class Watches {
 public:
  struct Watch {
    std::string queue;
    std::function<void(std::span<Listed>)> on_ended;
    std::function<void(const Error&)> on_failure;  // The watch is closed by then.
    bag::IdSet ids;
    bool is_known = false;  // The server has seen it, and has told of what had ended.
  };

  explicit Watches(Connection& connection) : connection_(connection) {}

  std::shared_ptr<Watch> open(Watch watch) { return watches_.emplace_back(std::make_shared<Watch>(std::move(watch))); }
  void add(const std::shared_ptr<Watch>& watch, const std::vector<bag::Range>& ids);
  void close(const std::shared_ptr<Watch>& watch) { watches_.remove(watch); }

  void on_ready();
  void on_push(const pb::Outcomes& outcomes);
  void on_failure(const Error& error);

 private:
  void ask(const std::shared_ptr<Watch>& watch, std::span<const bag::Range> ids);

  Connection& connection_;
  std::list<std::shared_ptr<Watch>> watches_;
};

}  // namespace taskbag::client
