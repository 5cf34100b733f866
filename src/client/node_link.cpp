#include "client/node_link.h"

#include <map>

#include "client/line.h"
#include "net/failure.h"
#include "os/host.h"

namespace taskbag::client {

struct NodeLink::State : std::enable_shared_from_this<State> {
  struct Pending {
    pb::Request request;
    std::function<void(pb::Reply&)> callback;
  };

  void receive(pb::Reply& reply) {
    const auto self = shared_from_this();
    if (!std::exchange(is_up, true)) {
      for (const auto& [id, waiting] : pending) line->link().send(waiting.request);
    }
    if (auto answered = pending.extract(reply.id())) {
      if (answered.mapped().callback) answered.mapped().callback(reply);
    } else if (reply.has_node() && handlers.on_status) {
      handlers.on_status(reply.node());
    }
  }

  void go_down(const Error& error) {
    const auto self = shared_from_this();
    is_up = false;
    for (const auto& [id, lost] : std::exchange(pending, {})) {
      pb::Reply reply = net::failure_reply(id, error);
      if (line && lost.callback) lost.callback(reply);
    }
    if (line && handlers.on_down) handlers.on_down(error);
  }

  Handlers handlers;
  std::optional<Line> line;  // Empty once a callback has destroyed the link.
  bool is_up = false;
  std::uint64_t next_request = 1;
  std::map<std::uint64_t, Pending> pending;
};

NodeLink::NodeLink(net::Loop& loop, std::string address, net::Access access, Handlers handlers)
    : state_(std::make_shared<State>()) {
  State& state = *state_;
  pb::Hello hello = hello_from(os::random_id(), access.scope);
  hello.set_for_node(true);
  state.handlers = std::move(handlers);
  state.line.emplace(loop, std::move(address), std::move(access), std::move(hello),
                     Line::Handlers{.on_reply = [&state](pb::Reply& reply) { state.receive(reply); },
                                    .on_down = [&state](const Error& error) { state.go_down(error); }});
  state.line->set_pace({.pulse = std::chrono::seconds(2)});
}

NodeLink::~NodeLink() { state_->line.reset(); }

void NodeLink::request(pb::Request request, std::function<void(pb::Reply&)> callback) {
  const std::uint64_t id = state_->next_request++;
  request.set_id(id);
  if (state_->is_up) state_->line->link().send(request);
  state_->pending[id] = {std::move(request), std::move(callback)};
}

}  // namespace taskbag::client
