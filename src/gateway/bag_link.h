#pragma once

#include <functional>
#include <map>
#include <vector>

#include "client/session.h"
#include "gateway/router.h"

namespace taskbag::gateway {

// The gateway's one connection to its bag. It looks for a lost server without end, and turns requests away meanwhile.
class BagLink {
 public:
  // Hears of the reply, or of a failure in its place. It is called once, by the loop.
  using Callback = client::Session::Callback;

  BagLink(net::Loop& loop, Address address, std::function<void(const std::string&)> on_notice);

  // It takes effect once, and outlasts a failover. With no reply within a few seconds, the failure is `unreachable`.
  void request(pb::Request request, Callback callback, std::vector<pb::Tasks> staged = {});
  // The same, and a failure, or what `then` throws, is sent as a problem. `then` is skipped if the client has gone.
  void ask(const http::Exchange& exchange, pb::Request request, Callback then, std::vector<pb::Tasks> staged = {});
  // For what belongs to one connection: see Session::request_here().
  void request_here(pb::Request request, Callback callback = {}) {
    session_.request_here(std::move(request), std::move(callback));
  }

  // False also while the server leaves requests unanswered.
  bool is_up() const { return session_.connected() && !is_stalled_; }
  const Address& address() const { return address_; }
  const pb::Welcome& welcome() const { return session_.welcome(); }

  // Add to these before the loop runs. The link has subscribed, so pushes include Changes.
  std::vector<std::function<void()>> on_connect;
  std::vector<std::function<void(const pb::Reply&)>> on_push;

 private:
  struct Pending {
    Callback callback;
    Duration deadline{};
  };

  void greet();
  void give_up(const Error& error);
  void fail_until(Duration time);
  void check_deadlines();
  void take_pulse();

  const Address address_;
  std::function<void(const std::string&)> on_notice_;
  std::optional<Error> trouble_;  // Why the session has given up, until it connects again.
  bool is_stalled_ = false;
  bool awaits_pulse_ = false;
  int silent_beats_ = 0;
  std::uint64_t next_ = 0;
  std::map<std::uint64_t, Pending> pending_;
  std::vector<Callback> refused_;
  client::Session session_;
  net::Timer revive_;
  net::Timer deadline_;
  net::Timer pulse_;
};

// Gives a write the request's Idempotency-Key, if it has one. Keys are each token's own, and a key that comes back with
// another method, path or body is a conflict. Call it before the body is moved from.
void add_idempotency_key(pb::Request& write, const Call& call);

}  // namespace taskbag::gateway
