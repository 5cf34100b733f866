#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "cluster/config.h"

namespace taskbag::cluster {

// Reads and changes who belongs to a cluster: the list of nodes, and the etcd members that they run.
// Its calls block, and throw as etcd::Client's do.
class Membership {
 public:
  using Members = std::vector<etcd::api::Member>;

  Membership(const Config& config, Duration patience);

  // The list in etcd, which is seeded from the configuration if there is none yet. It takes a majority to answer.
  Nodes nodes();
  Nodes change_nodes(const std::function<void(Nodes&)>& change);

  Members members();
  std::optional<etcd::api::Member> member_of(const pb::Node& node);
  // A learner has no vote, so it cannot cost the majority. Returns all members.
  Members add_learner(const pb::Node& node);
  // Throws `conflict` until it has caught up.
  void promote(const etcd::api::Member& learner);
  void remove(const etcd::api::Member& member);

  // Throws `conflict` if too few of the other members are up to make a majority without the node's.
  void check_can_spare(const pb::Node& node);
  // If the member of `from` leads etcd, makes another lead it: that of `to` if it can. A failure does no harm.
  void move_etcd_leader(const pb::Node& from, const pb::Node& to);

 private:
  std::optional<etcd::api::StatusResponse> status_of(const etcd::api::Member& member) const;

  Config config_;
  etcd::Client client_;
};

bool is_member_of(const etcd::api::Member& member, const pb::Node& node);

}  // namespace taskbag::cluster
