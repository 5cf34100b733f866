#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "proto/cluster.pb.h"
#include "proto/wire.pb.h"
#include "taskbag/units.h"

namespace taskbag::cluster {

// A leader sends its heartbeat to the other nodes, and writes its pulse to etcd, this often.
inline constexpr Duration heartbeat_interval = std::chrono::milliseconds(100);

// Decides when a follower stands as a candidate. It has no clock of its own. Standing in vain does no harm, since
// only etcd's compare-and-swap makes a leader.
//
// A leader whose connection has closed is replaced at once. A silent one is replaced only if both its heartbeat and its
// pulse have stopped: so neither a stall of etcd nor a broken path between two nodes causes an election.
class Election {
 public:
  Election(std::string self, Duration now) : self_(std::move(self)), heard_(now), pulsed_(now) {}

  // What etcd says.
  void saw(const pb::Reign& reign, std::uint64_t pulse, Duration now);
  // What a node says.
  void heard(const pb::NodeStatus& status, Duration now);
  // The connection to a node has closed, or could not be made.
  void lost(const std::string& node, Duration now);

  // When to stand, before the random wait that keeps two nodes from standing together. Never while etcd is unseen.
  std::optional<Duration> due() const;
  bool knows_leader(Duration now) const { return is_seen_ && due() > now && (is_heard_ || has_pulsed_); }
  const pb::Reign& reign() const { return reign_; }
  // The pulse that must not have gone on, if it is for silence that this node stands.
  std::optional<std::uint64_t> doubted_pulse() const { return gone_ ? std::nullopt : std::optional(pulse_); }

  // This node has stepped down, and leaves it to the others at first.
  void yield_until(Duration time) { not_before_ = time; }

 private:
  void begin_reign(const pb::Reign& reign, Duration now);

  std::string self_;
  pb::Reign reign_;
  std::uint64_t pulse_ = 0;
  bool is_seen_ = false;
  bool is_heard_ = false;
  bool has_pulsed_ = false;
  int losses_ = 0;  // Since the leader was last heard.
  Duration heard_;
  Duration pulsed_;
  std::optional<Duration> gone_;
  Duration not_before_{};
};

}  // namespace taskbag::cluster
