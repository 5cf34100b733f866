#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "bag/bag.h"

namespace taskbag::dispatch {

// Shares each queue's tasks among its consumers, within their credit.
class QueueDispatch {
 public:
  // Must apply the lease to the bag before it returns.
  using Grant = std::function<void(pb::Record::QueueLease)>;

  // `threads` is how many tasks it works on at once, or 0 for all that it has.
  void add_credit(const std::string& queue, ClientId consumer, std::uint32_t credit, std::uint32_t threads);
  // For one that takes a single delivery, of at most `count` tasks.
  void add_once(const std::string& queue, ClientId consumer, std::uint32_t count);
  void withdraw(const std::string& queue, ClientId consumer);
  void withdraw(ClientId consumer);

  void assign(const bag::Bag& bag, const std::string& name, const Grant& grant);
  // The consumers that sit on tasks which another could start now.
  std::vector<ClientId> hoarders(const bag::Bag& bag, const std::string& name) const;

  bool is_shared(const std::string& queue) const;
  std::set<std::string> queues_of(ClientId consumer) const;

 private:
  struct Consumer {
    std::uint64_t credit = 0;
    std::uint32_t threads = 0;
    std::uint64_t calls = 0;  // At most so many of its requests for tasks have had none yet.
    std::uint64_t turn = 0;   // Of those who hold as much, the one that has waited longest goes first.
    bool is_once = false;
  };

  struct Audience {
    std::map<ClientId, Consumer> consumers;
    std::set<ClientId> steady;
    std::map<std::uint64_t, ClientId> once;  // By turn. They hold nothing, so only the first few can be next.
  };

  std::map<std::string, Audience> audiences_;
  std::map<ClientId, std::set<std::string>> queues_of_;
  std::uint64_t turns_ = 0;
};

}  // namespace taskbag::dispatch
