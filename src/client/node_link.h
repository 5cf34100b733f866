#pragma once

#include <functional>
#include <memory>
#include <string>

#include "net/access.h"
#include "net/loop.h"
#include "taskbag/error.h"

namespace taskbag::client {

// A connection to one node, whether that leads or not. It dials again at once after a close, and then backs off to
// 200 ms. It connects once the loop runs. Its callbacks are called only by the loop, and may destroy it.
class NodeLink {
 public:
  struct Handlers {
    std::function<void(const pb::NodeStatus&)> on_status;
    std::function<void(const Error&)> on_down;  // After each close or failed dial.
  };

  NodeLink(net::Loop& loop, std::string address, net::Access access, Handlers handlers);
  ~NodeLink();

  // Waits for the dial that is under way or comes next. It is answered with an `unreachable` failure if that fails, or
  // if the link goes down.
  void request(pb::Request request, std::function<void(pb::Reply&)> callback);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace taskbag::client
