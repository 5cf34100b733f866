#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "etcd/client.h"
#include "net/tcp.h"
#include "proto/cluster.pb.h"
#include "server/bag_lock.h"
#include "server/server.h"

namespace taskbag::cluster {

struct NodeOptions {
  // Points the client at the members of these nodes, if they have their own.
  void aim(etcd::Client& client, const pb::Nodes& present) const;

  server::Options server;  // With the node's name.
  net::Endpoint listen;
  std::string key;              // The bag's access key.
  std::vector<pb::Node> nodes;  // As far as they are known without etcd. The list there replaces this one.
  bool is_founded = false;      // Whether it has seen the cluster work before this start.
  etcd::Place etcd;
  // Optional, and called from any thread: the URLs of etcd's members, given the present nodes.
  std::function<std::vector<std::string>(const std::vector<pb::Node>&)> etcd_urls;
  // Optional, and called by run(): once it knows of a leader for the first time, and whenever the nodes change.
  std::function<void()> on_ready;
  std::function<void(const std::vector<pb::Node>&)> on_nodes;
  std::function<void(bool)> on_leading;  // The same, when it begins and ceases to lead.
};

// One of the servers of a bag in etcd: a hot standby that leads once it has won an election.
class Node {
 public:
  // It listens from now on.
  Node(server::BagLock lock, NodeOptions options);
  ~Node();

  // Until SIGINT, SIGTERM or stop(). A leader finishes its writes first.
  void run();
  // Safe from any thread.
  void stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace taskbag::cluster
