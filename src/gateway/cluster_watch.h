#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "client/node_roles.h"
#include "gateway/bag_link.h"

namespace taskbag::gateway {

// The bag's nodes as this gateway sees them. It listens to them from the first time that it is asked.
class ClusterWatch {
 public:
  ClusterWatch(net::Loop& loop, BagLink& bag, std::function<void(const Json&)> on_change);

  void answer(const http::Exchange& exchange);
  // Tells of a change in the nodes or their roles. A cluster's come by themselves after the first look.
  void look();

 private:
  void listen();
  Json describe() const;

  net::Loop& loop_;
  BagLink& bag_;
  std::function<void(const Json&)> on_change_;
  std::optional<net::Access> access_;  // For a cluster.
  std::optional<client::NodeRoles> roles_;
  net::Timer first_words_;  // Pending until each node has had its chance to speak.
  std::vector<http::Exchange> waiting_;
  std::string told_;
};

}  // namespace taskbag::gateway
