#include "gateway/cluster_watch.h"

#include <fmt/format.h>

#include "view/machine_view.h"

namespace taskbag::gateway {

ClusterWatch::ClusterWatch(net::Loop& loop, BagLink& bag, std::function<void(const Json&)> on_change)
    : loop_(loop), bag_(bag), on_change_(std::move(on_change)), first_words_(loop, [this] { look(); }) {
  bag.on_connect.emplace_back([this] {
    if (access_ || bag_.welcome().nodes().empty() || bag_.address().access.empty()) return;
    access_ = net::read_access(bag_.address().access);
  });
}

void ClusterWatch::answer(const http::Exchange& exchange) {
  waiting_.push_back(exchange);
  look();
}

void ClusterWatch::listen() {
  if (roles_ || !access_) return;
  const auto& nodes = bag_.welcome().nodes();
  roles_.emplace(loop_, *access_, std::vector(nodes.begin(), nodes.end()), [this] { look(); });
  first_words_.after(client::NodeRoles::time_to_speak);
}

void ClusterWatch::look() {
  listen();
  if (first_words_.pending() && !roles_->knows_all()) return;
  first_words_.cancel();
  for (const http::Exchange& exchange : std::exchange(waiting_, {})) exchange.respond(json_response(describe()));

  // The sequence moves with every batch, and is no news.
  std::string now = roles_ ? "" : fmt::to_string(bag_.is_up());
  for (const pb::Node& node : roles_ ? roles_->nodes() : std::vector<pb::Node>()) {
    now += fmt::format("{} {} {}\n", node.name(), node.address(), roles_->role_of(node));
  }
  if (std::exchange(told_, now) != now) on_change_(describe());
}

Json ClusterWatch::describe() const {
  Json nodes = Json::array();
  Json leader;
  if (roles_) {
    for (const pb::Node& node : roles_->nodes()) {
      nodes.add(node_json(node, roles_->role_of(node), roles_->status_of(node), roles_->trouble_of(node)));
    }
    if (const auto first = roles_->leader()) leader = first->name();
  } else {
    pb::Node only;
    only.set_name("server");
    nodes.add(bag_.is_up() ? node_json(only, "leader", nullptr, "")
                           : node_json(only, "down", nullptr, "It does not answer."));
    if (bag_.is_up()) leader = only.name();
  }
  return Json::object().set("nodes", nodes).set("leader", leader);
}

}  // namespace taskbag::gateway
