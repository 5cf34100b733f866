#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/node_link.h"

namespace taskbag::client {

// Listens to every node of a cluster, and to those that they name.
class NodeRoles {
 public:
  // How long a node that is up may take to say so.
  static constexpr Duration time_to_speak = std::chrono::seconds(1);

  // `nodes` stand until a node gives its own list. `on_news` is called whenever one speaks or goes down.
  NodeRoles(net::Loop& loop, net::Access access, std::vector<pb::Node> nodes, std::function<void()> on_news = {});

  const std::vector<pb::Node>& nodes() const { return nodes_; }
  // Whether each node has spoken, or proved to be down.
  bool knows_all() const;
  // Null if it is down.
  const pb::NodeStatus* status_of(const pb::Node& node) const;
  std::string_view role_of(const pb::Node& node) const;
  // Why it is down, or knows of no leader.
  std::string trouble_of(const pb::Node& node) const;
  // Of those that claim to lead, the one that nobody knows to be replaced.
  std::optional<pb::Node> leader() const;
  // Throws if none is up, and one has refused the key.
  void check_key() const;

  // The node must be one of nodes().
  NodeLink& link_to(const pb::Node& node) { return *contacts_.at(node.address()).link; }

 private:
  struct Contact {
    std::optional<NodeLink> link;
    std::optional<pb::NodeStatus> status;
    std::optional<Error> trouble;
  };

  void dial_all();
  void hear(const std::string& address, const pb::NodeStatus& status);

  net::Loop& loop_;
  net::Access access_;
  std::vector<pb::Node> nodes_;
  std::function<void()> on_news_;
  bool has_leaders_list_ = false;
  std::map<std::string, Contact> contacts_;
};

}  // namespace taskbag::client
