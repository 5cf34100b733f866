#pragma once

#include <functional>
#include <memory>
#include <string>

#include "net/failure.h"
#include "net/link.h"
#include "proto/wire.pb.h"
#include "taskbag/error.h"
#include "taskbag/ids.h"

namespace taskbag::server {

// The other end of a connection.
struct Caller {
  ClientId id{};
  std::uint32_t pid = 0;  // 0 if it came over the network.
  pb::Scope scope = pb::READ;
  bool is_remote = false;
  ClientId files_for{};  // The worker whose files it moves, if that is what it is for.
};

// Accepts, authenticates and greets. It outlives the Cores: while there is none, clients wait in its lobby.
class Doorway {
 public:
  // Either listener may be empty.
  struct Entrances {
    os::Fd unix_listener;
    os::Fd tcp_listener;
    std::string key;
  };

  // Whoever serves the clients.
  struct Usher {
    // It must give the link new handlers.
    std::function<void(const Caller&, std::unique_ptr<net::Link>)> on_client;
    // The list of nodes has changed.
    std::function<void(const pb::NodeStatus&)> on_nodes;
  };

  Doorway(net::Loop& loop, Entrances entrances);
  ~Doorway();

  // Goes to every connection with for_node, and to the lobby if it holds news for a client.
  void announce(const pb::NodeStatus& status);
  const pb::NodeStatus& status() const;

  // The usher gets the lobby in a later turn of the loop, and then each newcomer. An empty one ends that.
  void hand_clients_to(Usher usher);

  // For connections with for_node. What it throws as Error is the refusal. It checks the caller's scope itself.
  std::function<pb::Reply(const Caller&, const pb::Request&)> on_node_request;

 private:
  class State;
  std::unique_ptr<State> state_;
};

using net::failure_reply;

}  // namespace taskbag::server
