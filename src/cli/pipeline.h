#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "cli/bag_client.h"

namespace taskbag::cli {

// Sends requests without waiting for earlier replies, so that they share round trips and syncs.
class Pipeline {
 public:
  explicit Pipeline(BagClient& bag) : bag_(bag) {}

  void send(pb::Request request);
  // Waits for the oldest reply, and throws a refusal.
  pb::Reply receive();
  bool empty() const { return replies_.empty(); }

  // Keeps a few of them on their way, and hands over the replies in order.
  void call_each(std::vector<pb::Request> requests, const std::function<void(pb::Reply)>& visit);

 private:
  BagClient& bag_;
  std::deque<std::shared_ptr<std::optional<pb::Reply>>> replies_;  // Shared, since one may come after an exception.
};

}  // namespace taskbag::cli
