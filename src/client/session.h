#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/leader_search.h"
#include "net/link.h"
#include "net/loop.h"
#include "proto/wire.pb.h"
#include "taskbag/address.h"
#include "taskbag/error.h"
#include "taskbag/ids.h"

namespace taskbag::client {

// A conversation with a bag that outlasts connections and servers: it reconnects, and resends what was not answered.
// It connects once the loop runs. Its callbacks are called only by the loop.
class Session {
 public:
  // A refusal is a reply too: see check().
  using Callback = std::function<void(pb::Reply&)>;

  struct Handlers {
    // Called on each new connection, before anything is resent: the place to join, watch or consume again.
    std::function<void()> on_connect;
    Callback on_push;
    // The session has given up, and dropped its requests. Without this handler the error is thrown out of the loop.
    std::function<void(const Error&)> on_failure;
    // A remote bag has had no leader for a while, and the session waits on. Called once for each such time.
    std::function<void(const Error&)> on_waiting;
    // A connection has ended. The session looks for the next.
    std::function<void()> on_disconnect;
  };

  Session(net::Loop& loop, Address address, Handlers handlers = {}, pb::Scope scope = pb::ADMIN);
  // Says goodbye, which ends its leases and receipts at once.
  ~Session();

  // Takes effect once, however often the connection breaks. `staged` are the parts of a submit.
  // Returns the request's id.
  std::uint64_t request(pb::Request request, Callback callback = {}, std::vector<pb::Tasks> staged = {});
  // For what belongs to one connection. It is dropped, unanswered, if that is broken or breaks.
  void request_here(pb::Request request, Callback callback = {});
  // The same, for what is never answered.
  void tell(const pb::Request& request);
  // Runs the loop until the answer is there, and throws a refusal. Not for use inside a handler.
  pb::Reply call(pb::Request request, std::vector<pb::Tasks> staged = {});

  // If it has given up, tries again. A request does so too.
  void revive();
  // From now on, send heartbeats: the caller holds leases.
  void keep_alive();
  void set_patience(Duration patience) { address_.patience = patience; }

  ClientId id() const { return id_; }
  bool connected() const { return welcomed_; }
  std::size_t unsent() { return welcomed_ ? link().unsent() : 0; }
  const pb::Welcome& welcome() const { return welcome_; }

 private:
  struct Pending {
    pb::Request request;
    std::vector<pb::Request> staged;
    Callback callback;
    std::optional<Time> first_sent;
    bool lasting = false;
  };

  bool is_remote() const { return !address_.access.empty(); }
  net::Link& link() { return search_ ? search_->link() : *link_; }
  void start_waiting(Duration patience);
  Duration first_patience() const;
  Duration within_time_limit(Duration wait) const;
  void connect();
  void search();
  void receive(std::string_view frame);
  void receive(pb::Reply& reply);
  void greet(const pb::Welcome& welcome);
  void disconnect();
  void fail(const Error& error);
  void beat();
  void enter(Pending pending);
  void send(Pending& pending);

  net::Loop& loop_;
  Address address_;
  Handlers handlers_;
  pb::Scope scope_;
  ClientId id_;
  std::optional<net::Link> link_;  // To a local bag.
  std::optional<LeaderSearch> search_;
  pb::Welcome welcome_;
  bool welcomed_ = false;
  bool keeping_alive_ = false;
  Duration started_at_;
  Duration lost_at_{};
  Duration patience_{};
  bool has_told_of_wait_ = false;
  bool failed_ = false;
  std::uint64_t next_request_ = 1;
  std::map<std::uint64_t, Pending> pending_;
  net::Timer retry_;
  net::Timer heartbeat_;
};

}  // namespace taskbag::client
