#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "client/node_link.h"
#include "cluster/config.h"

namespace taskbag::cluster {

// Listens to every node of a cluster, and to those that they name.
class Survey {
 public:
  // `nodes` stand until a node gives its own list.
  Survey(net::Access access, Nodes nodes);

  // Returns once each node has spoken or proved to be down, or has had a second for it.
  void take();
  // False if the time runs out first.
  bool await(const std::function<bool()>& condition, Duration patience);

  const Nodes& nodes() const { return nodes_; }
  // Null if it is down.
  const pb::NodeStatus* status_of(const pb::Node& node) const;
  // Why it is down, or knows of no leader.
  std::string trouble_of(const pb::Node& node) const;
  // Of those that claim to lead, the one that nobody knows to be replaced.
  std::optional<pb::Node> leader() const;

  // By address, from those that are up. It asks again for a while if they are at different batches.
  std::map<std::string, pb::Digest> digests();
  // Throws what the leader refuses.
  void ask_to_step_down(const pb::Node& leader, const std::string& heir);

 private:
  struct Contact {
    std::optional<client::NodeLink> link;
    std::optional<pb::NodeStatus> status;
    std::optional<Error> trouble;
  };

  void dial_all();
  void hear(const std::string& address, const pb::NodeStatus& status);

  net::Access access_;
  Nodes nodes_;
  bool has_leaders_list_ = false;
  net::Loop loop_;
  std::map<std::string, Contact> contacts_;
};

}  // namespace taskbag::cluster
