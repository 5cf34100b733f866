#include "server/switchboard.h"

#include <fmt/core.h>

#include "net/unix_socket.h"

namespace taskbag::server {

namespace {

using namespace std::chrono_literals;

// Past these, a connection is not read: the journal is behind, or the client is not reading its replies.
constexpr std::size_t largest_batch = 4 * MiB;
constexpr std::size_t largest_backlog = 32 * MiB;

}  // namespace

pb::Reply failure_reply(std::uint64_t id, const Error& error) {
  pb::Reply reply;
  reply.set_id(id);
  reply.mutable_failure()->set_code(static_cast<std::uint32_t>(error.code()));
  reply.mutable_failure()->set_message(error.what());
  return reply;
}

Switchboard::Switchboard(net::Loop& loop, const os::Fd& listener, const Ledger& ledger, pb::Welcome welcome,
                         Handlers handlers)
    : loop_(loop),
      listener_(listener),
      ledger_(ledger),
      welcome_(std::move(welcome)),
      handlers_(std::move(handlers)),
      accepting_(loop, listener.get(), [this] { accept(); }),
      accept_again_(loop, [this] { accepting_.reading(true); }),
      offer_again_(loop, [this] { offer_deferred(); }) {}

void Switchboard::accept() {
  net::Peer peer;
  try {
    peer = net::accept_from(listener_);
  } catch (const Error&) {
    // Out of descriptors. Newcomers wait in the backlog until someone leaves.
    accepting_.reading(false);
    accept_again_.after(100ms);
  }
  if (!peer.socket) return;
  auto owner = std::make_unique<Connection>();
  Connection& connection = *owner;
  connections_.emplace(&connection, std::move(owner));
  connection.caller.pid = peer.pid;
  const auto on_close = [this, &connection](const std::string& fault) {
    fault.empty() ? remove(connection) : reject(connection, Error(ErrorCode::bad_input, fault));
  };
  connection.link.emplace(
      loop_, std::move(peer.socket),
      net::Link::Handlers{[this, &connection](std::string_view frame) { receive(connection, frame); }, on_close,
                          handlers_.on_activity});
  connection.link->limit_frames(limits::hello_bytes);
  if (!peer.trusted) reject(connection, Error(ErrorCode::denied, "This bag belongs to another user."));
}

void Switchboard::receive(Connection& connection, std::string_view frame) {
  pb::Request request;
  if (!net::decode(frame, request)) {
    reject(connection, Error(ErrorCode::bad_input, "A frame is malformed: it does not hold a request."));
  } else if (connection.caller.id == ClientId{}) {
    greet(connection, request);
  } else {
    offer(connection, std::move(request));
  }
}

void Switchboard::greet(Connection& connection, const pb::Request& request) {
  const pb::Hello& hello = request.hello();
  if (hello.client() == 0) {
    reject(connection, Error(ErrorCode::bad_input, "A frame is malformed: the first must be a hello."));
    return;
  }
  if (hello.version() != net::protocol_version) {
    reject(connection,
           Error(ErrorCode::denied, fmt::format("The server speaks protocol {} and this program {}. Use the "
                                                "same release of taskbag for both.",
                                                net::protocol_version, hello.version())));
    return;
  }
  hang_up(ClientId{hello.client()});
  connection.caller.id = ClientId{hello.client()};
  connection.caller.scope = hello.scope();
  by_client_[connection.caller.id] = &connection;
  connection.link->limit_frames(limits::frame_bytes);
  pb::Reply reply;
  *reply.mutable_welcome() = welcome_;
  connection.link->send(reply);
}

void Switchboard::offer(Connection& connection, pb::Request request) {
  if (!handlers_.on_request(connection.caller, request)) {
    connection.deferred = std::move(request);
    offer_again_.within(250ms);
  }
  if (must_wait(connection)) {
    connection.link->pause();
    waiting_.insert(&connection);
  }
  handlers_.on_activity();
}

void Switchboard::offer_deferred() {
  for (Connection* connection : std::set(waiting_)) {
    if (connection->deferred) offer(*connection, *std::exchange(connection->deferred, std::nullopt));
  }
}

bool Switchboard::must_wait(const Connection& connection) const {
  return connection.deferred || ledger_.batch_bytes() > largest_batch ||
         backlog(connection.caller.id) > largest_backlog;
}

void Switchboard::send(ClientId client, const pb::Reply& reply, bool is_new_work) {
  Connection* connection = find(client);
  if (connection == nullptr) return;
  if (connection->held.empty() || connection->held.back().batch != ledger_.needed()) {
    connection->held.push_back({.batch = ledger_.needed()});
    holding_.insert(connection);
  }
  Held& held = connection->held.back();
  connection->held_bytes -= held.frames.size();
  net::append_frame(held.frames, reply);
  connection->held_bytes += held.frames.size();
  if (is_new_work) held.new_work.push_back(reply.id());
}

void Switchboard::release() {
  // Work goes out before the acknowledgements to those who brought it, since it has further to go.
  for (Connection* connection : holding_) {
    if (connection->held.front().new_work.empty()) send_durable(*connection);
  }
  std::erase_if(holding_, [&](Connection* connection) {
    send_durable(*connection);
    return connection->held.empty();
  });
  std::erase_if(waiting_, [&](Connection* connection) {
    if (must_wait(*connection)) return false;
    connection->link->resume();
    return true;
  });
}

void Switchboard::send_durable(Connection& connection) {
  for (auto& held = connection.held; !held.empty() && held.front().batch <= ledger_.durable(); held.pop_front()) {
    connection.link->send_frames(held.front().frames);
    connection.held_bytes -= held.front().frames.size();
  }
}

void Switchboard::refuse_new_work(const Error& error) {
  release();
  for (Connection* connection : holding_) {
    for (const Held& held : connection->held) {
      for (const std::uint64_t id : held.new_work) connection->link->send(failure_reply(id, error));
    }
  }
}

void Switchboard::hang_up(ClientId client) {
  if (Connection* connection = find(client)) remove(*connection);
}

void Switchboard::reject(Connection& connection, const Error& error) {
  connection.link->send(failure_reply(0, error));
  remove(connection);
}

void Switchboard::remove(Connection& connection) {
  const ClientId client = connection.caller.id;
  holding_.erase(&connection);
  waiting_.erase(&connection);
  connections_.erase(&connection);
  if (by_client_.erase(client) == 0) return;
  handlers_.on_gone(client);
  handlers_.on_activity();
}

std::size_t Switchboard::backlog(ClientId client) const {
  const Connection* connection = find(client);
  return connection == nullptr ? 0 : connection->held_bytes + connection->link->unsent();
}

bool Switchboard::is_on_hold(ClientId client) const {
  const Connection* connection = find(client);
  return connection != nullptr && connection->link->paused() && connection->link->unsent() == 0;
}

Switchboard::Connection* Switchboard::find(ClientId client) const {
  const auto found = by_client_.find(client);
  return found == by_client_.end() ? nullptr : found->second;
}

}  // namespace taskbag::server
