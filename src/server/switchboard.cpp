#include "server/switchboard.h"

#include "net/tcp.h"

namespace taskbag::server {

namespace {

using namespace std::chrono_literals;

// Past these, a connection is not read: the journal is behind, or the client is not reading its replies.
constexpr std::size_t largest_batch = 4 * MiB;
constexpr std::size_t largest_backlog = 32 * MiB;
// A client waits a quarter of the lease for a sign of life, and two rounds may pass before it gets one.
constexpr int reassurances_per_lease = 10;

}  // namespace

Switchboard::Switchboard(net::Loop& loop, Doorway& doorway, const Ledger& ledger, pb::Welcome welcome,
                         Handlers handlers)
    : doorway_(doorway),
      ledger_(ledger),
      welcome_(std::move(welcome)),
      handlers_(std::move(handlers)),
      reassure_(loop, [this] { reassure(); }),
      offer_again_(loop, [this] { offer_deferred(); }) {
  doorway.hand_clients_to(
      {.on_client = [this](const Caller& caller, std::unique_ptr<net::Link> link) { admit(caller, std::move(link)); },
       .on_nodes = [this](const pb::NodeStatus& status) { tell_of_nodes(status); }});
}

Switchboard::~Switchboard() { doorway_.hand_clients_to({}); }

void Switchboard::admit(const Caller& caller, std::unique_ptr<net::Link> link) {
  // The lease decides about a silent worker, so the kernel must wait longer.
  if (caller.is_remote) net::set_silence_limit(link->socket(), Duration(welcome_.lease()) + 15s);
  pb::Reply reply;
  *reply.mutable_welcome() = welcome_;
  *reply.mutable_welcome()->mutable_nodes() = doorway_.status().nodes();
  link->send(reply);
  if (caller.files_for != ClientId{}) return handlers_.on_files(caller, std::move(link));
  hang_up(caller.id);
  Connection& connection =
      *(connections_[caller.id] = std::make_unique<Connection>(Connection{caller, std::move(link)}));
  const auto on_close = [this, &connection](const std::string& fault) {
    fault.empty() ? remove(connection) : reject(connection, Error(ErrorCode::bad_input, fault));
  };
  connection.link->set_handlers(
      {[this, &connection](std::string_view frame) { receive(connection, frame); }, on_close, handlers_.on_activity});
  connection.link->limit_frames(limits::frame_bytes);
  if (caller.is_remote) reassure_.within(Duration(welcome_.lease()) / reassurances_per_lease);
}

void Switchboard::tell_of_nodes(const pb::NodeStatus& status) {
  pb::Reply reply;
  *reply.mutable_node() = status;
  for (const auto& [client, connection] : connections_) {
    if (connection->caller.is_remote) connection->link->send(reply);
  }
}

// A heartbeat may be stuck behind a long frame, or in a link that is paused. Its sender must not take us for dead.
void Switchboard::reassure() {
  bool any_is_remote = false;
  for (const auto& [client, connection] : connections_) {
    if (!connection->caller.is_remote) continue;
    any_is_remote = true;
    net::Link& link = *connection->link;
    const bool is_waiting = link.paused() || link.bytes_received() != connection->bytes_received;
    if (is_waiting && link.bytes_sent() == connection->bytes_sent && link.unsent() == 0) link.send(pb::Reply());
    connection->bytes_sent = link.bytes_sent();
    connection->bytes_received = link.bytes_received();
  }
  if (any_is_remote) reassure_.after(Duration(welcome_.lease()) / reassurances_per_lease);
}

void Switchboard::receive(Connection& connection, std::string_view frame) {
  pb::Request request;
  if (!net::decode(frame, request)) {
    reject(connection, Error(ErrorCode::bad_input, "A frame is malformed: it does not hold a request."));
    return;
  }
  if (frame.empty() && connection.caller.is_remote) connection.link->send(pb::Reply());
  offer(connection, std::move(request));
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

void Switchboard::send_at_once(ClientId client, const pb::Reply& reply) {
  if (const Connection* connection = find(client)) connection->link->send(reply);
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
  connections_.erase(client);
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
  const auto found = connections_.find(client);
  return found == connections_.end() ? nullptr : found->second.get();
}

}  // namespace taskbag::server
