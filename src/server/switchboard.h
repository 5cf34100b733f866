#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "net/link.h"
#include "proto/wire.pb.h"
#include "server/doorway.h"
#include "server/ledger.h"
#include "taskbag/error.h"
#include "taskbag/ids.h"

namespace taskbag::server {

// The clients that the doorway has let in. It welcomes them, passes on their requests, and holds back what is sent to
// them until the batch that it depends on is durable.
class Switchboard {
 public:
  using Caller = server::Caller;

  struct Handlers {
    // False means "not now": the request is offered again a little later, and those behind it wait.
    std::function<bool(const Caller&, pb::Request&)> on_request;
    std::function<void(ClientId)> on_gone;
    std::function<void()> on_activity;
    // Takes over a connection for files, once it has been welcomed.
    std::function<void(const Caller&, std::unique_ptr<net::Link>)> on_files;
  };

  Switchboard(net::Loop& loop, Doorway& doorway, const Ledger& ledger, pb::Welcome welcome, Handlers handlers);
  ~Switchboard();

  // Does nothing if the client is not connected. `is_new_work` marks the answer to a put or a submit.
  void send(ClientId client, const pb::Reply& reply, bool is_new_work = false);
  // For what does not depend on the journal. It overtakes what is held.
  void send_at_once(ClientId client, const pb::Reply& reply);
  // Sends what has become durable, and reads again from those who were made to wait.
  void release();
  // Answers the new work that is not durable with `error`, in place of what was held for it.
  void refuse_new_work(const Error& error);
  void hang_up(ClientId client);

  std::size_t backlog(ClientId client) const;
  // Whether it is we who are not listening.
  bool is_on_hold(ClientId client) const;

 private:
  struct Held {
    journal::Sequence batch = 0;
    std::string frames;
    std::vector<std::uint64_t> new_work;
  };

  struct Connection {
    Caller caller;
    std::unique_ptr<net::Link> link;
    std::deque<Held> held;
    std::size_t held_bytes = 0;
    std::optional<pb::Request> deferred;
    // At the last round of reassure().
    std::uint64_t bytes_sent = 0;
    std::uint64_t bytes_received = 0;
  };

  void admit(const Caller& caller, std::unique_ptr<net::Link> link);
  void tell_of_nodes(const pb::NodeStatus& status);
  void reassure();
  void receive(Connection& connection, std::string_view frame);
  void offer(Connection& connection, pb::Request request);
  void offer_deferred();
  void send_durable(Connection& connection);
  bool must_wait(const Connection& connection) const;
  void reject(Connection& connection, const Error& error);
  void remove(Connection& connection);
  Connection* find(ClientId client) const;

  Doorway& doorway_;
  const Ledger& ledger_;
  pb::Welcome welcome_;
  Handlers handlers_;
  std::unordered_map<ClientId, std::unique_ptr<Connection>> connections_;
  std::set<Connection*> holding_;
  std::set<Connection*> waiting_;
  net::Timer reassure_;
  net::Timer offer_again_;
};

}  // namespace taskbag::server
