#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "client/line.h"

namespace taskbag::client {

// Keeps a line to every node of a remote bag, and follows the one that has welcomed it with the highest epoch. A node
// welcomes those who wait as soon as it leads, so a failover takes no timeout here.
class LeaderSearch {
 public:
  // Each may destroy the search.
  struct Handlers {
    // From the leader. A Welcome means a new connection, in place of any earlier one.
    std::function<void(pb::Reply&)> on_reply;
    std::function<void()> on_lost;
    std::function<void(const Error&)> on_refused;
  };

  LeaderSearch(net::Loop& loop, net::Access access, pb::Hello hello, Handlers handlers);

  // Between a Welcome and on_lost.
  net::Link& link() { return leader_->line->link(); }
  // Why there is no leader.
  Error trouble() const;

 private:
  struct Node {
    std::optional<Line> line;
    std::optional<std::uint64_t> epoch;  // Of its last Welcome.
    std::string trouble;                 // As it says itself.
    std::optional<Error> failure;        // Unless the line is up, or has not been tried.
  };

  void add(const std::string& address);
  void learn(const google::protobuf::RepeatedPtrField<pb::Node>& nodes, bool is_from_leader);
  void receive(Node& node, pb::Reply& reply);
  bool follow(Node& node, const pb::Welcome& welcome);
  void lose(Node& node, const Error& error);
  bool is_refused() const;
  void set_paces();

  net::Loop& loop_;
  net::Access access_;
  pb::Hello hello_;
  std::shared_ptr<const Handlers> handlers_;
  std::map<std::string, Node> nodes_;  // By address.
  Node* leader_ = nullptr;
  bool was_admitted_ = false;
  Duration pulse_ = std::chrono::seconds(1);  // A quarter of the lease, once that is known.
};

}  // namespace taskbag::client
