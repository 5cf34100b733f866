#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "net/link.h"
#include "proto/wire.pb.h"
#include "server/ledger.h"
#include "taskbag/error.h"
#include "taskbag/ids.h"

namespace taskbag::server {

// The connections. It greets and checks them, passes on their requests, and holds back what is sent to them until the
// batch that it depends on is durable.
class Switchboard {
 public:
  // The other end of a connection.
  struct Caller {
    ClientId id{};
    std::uint32_t pid = 0;
    pb::Scope scope = pb::READ;
  };

  struct Handlers {
    // False means "not now": the request is offered again a little later, and those behind it wait.
    std::function<bool(const Caller&, pb::Request&)> on_request;
    std::function<void(ClientId)> on_gone;
    std::function<void()> on_activity;
  };

  Switchboard(net::Loop& loop, const os::Fd& listener, const Ledger& ledger, pb::Welcome welcome, Handlers handlers);

  // Does nothing if the client is not connected. `is_new_work` marks the answer to a put or a submit.
  void send(ClientId client, const pb::Reply& reply, bool is_new_work = false);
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
    std::optional<net::Link> link;
    std::deque<Held> held;
    std::size_t held_bytes = 0;
    std::optional<pb::Request> deferred;
  };

  void accept();
  void receive(Connection& connection, std::string_view frame);
  void greet(Connection& connection, const pb::Request& request);
  void offer(Connection& connection, pb::Request request);
  void offer_deferred();
  void send_durable(Connection& connection);
  bool must_wait(const Connection& connection) const;
  void reject(Connection& connection, const Error& error);
  void remove(Connection& connection);
  Connection* find(ClientId client) const;

  net::Loop& loop_;
  const os::Fd& listener_;
  const Ledger& ledger_;
  pb::Welcome welcome_;
  Handlers handlers_;
  std::map<Connection*, std::unique_ptr<Connection>> connections_;
  std::map<ClientId, Connection*> by_client_;
  std::set<Connection*> holding_;
  std::set<Connection*> waiting_;
  net::Watch accepting_;
  net::Timer accept_again_;
  net::Timer offer_again_;
};

pb::Reply failure_reply(std::uint64_t id, const Error& error);

}  // namespace taskbag::server
