#pragma once

#include <boost/utility/base_from_member.hpp>

#include <functional>
#include <map>
#include <string>

#include "client/node_roles.h"
#include "cluster/config.h"

namespace taskbag::cluster {

// The nodes' roles, on a loop of its own. Its methods block.
class Survey : boost::base_from_member<net::Loop>, public client::NodeRoles {
 public:
  Survey(net::Access access, Nodes nodes);

  // Returns once each node has spoken or proved to be down, or has had a second for it.
  void take();
  // False if the time runs out first.
  bool await(const std::function<bool()>& condition, Duration patience);

  // By address, from those that are up. It asks again for a while if they are at different batches.
  std::map<std::string, pb::Digest> digests();
  // Throws what the leader refuses.
  void ask_to_step_down(const pb::Node& leader, const std::string& heir);
};

}  // namespace taskbag::cluster
