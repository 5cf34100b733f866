#include "client/session.h"

#include <fmt/core.h>

#include <algorithm>

#include "client/location.h"
#include "net/unix_socket.h"
#include "os/clock.h"
#include "os/host.h"

namespace taskbag::client {

using namespace std::chrono_literals;

namespace {

// Even a wait of no time must allow for connecting.
constexpr Duration shortest_time_limit = 2s;
// An election or a restart passes without a word.
constexpr Duration quiet_wait = 2s;

}  // namespace

Session::Session(net::Loop& loop, Address address, Handlers handlers, pb::Scope scope)
    : loop_(loop),
      address_(locate(std::move(address))),
      handlers_(std::move(handlers)),
      scope_(scope),
      id_(ClientId{os::random_id()}),
      started_at_(os::uptime()),
      retry_(loop, [this] { is_remote() ? search() : connect(); }),
      heartbeat_(loop, [this] { beat(); }) {
  start_waiting(first_patience());
  retry_.after({});
}

Session::~Session() {
  if (!welcomed_) return;
  pb::Request goodbye;
  goodbye.mutable_goodbye();
  link().send(goodbye);
}

std::uint64_t Session::request(pb::Request request, Callback callback, std::vector<pb::Tasks> staged) {
  Pending pending{.request = std::move(request), .callback = std::move(callback), .lasting = true};
  for (pb::Tasks& part : staged) *pending.staged.emplace_back().mutable_stage() = std::move(part);
  revive();
  enter(std::move(pending));
  return next_request_ - 1;
}

void Session::revive() {
  if (!std::exchange(failed_, false)) return;
  // A patience that was chosen for the first wait says nothing about later ones.
  const bool was_reached = welcome_.lease() != 0;
  start_waiting(was_reached && address_.first_patience ? address_.patience : first_patience());
  retry_.after({});
}

void Session::request_here(pb::Request request, Callback callback) {
  if (welcomed_) enter({.request = std::move(request), .callback = std::move(callback)});
}

void Session::tell(const pb::Request& request) {
  if (welcomed_) link().send(request);
}

pb::Reply Session::call(pb::Request request, std::vector<pb::Tasks> staged) {
  // Shared, because an error may come out of the loop while the request is still pending.
  const auto answer = std::make_shared<std::optional<pb::Reply>>();
  this->request(std::move(request), [answer](pb::Reply& reply) { *answer = std::move(reply); }, std::move(staged));
  loop_.run_until([&] { return answer->has_value() || failed_; });
  if (!*answer) throw Error(ErrorCode::unreachable, "The connection to the bag has ended.");
  return std::move(check(**answer));
}

void Session::keep_alive() {
  keeping_alive_ = true;
  // A line to a remote bag has a pulse of its own.
  if (welcomed_ && !is_remote()) heartbeat_.within(Duration(welcome_.lease()) / 4);
}

void Session::enter(Pending pending) {
  const std::uint64_t id = next_request_++;
  pending.request.set_id(id);
  Pending& entered = pending_.emplace_hint(pending_.end(), id, std::move(pending))->second;
  if (welcomed_) send(entered);
}

void Session::send(Pending& pending) {
  const Time now = os::now();
  if (!pending.first_sent) pending.first_sent = now;
  pending.request.set_age((now - *pending.first_sent).count());
  pending.request.set_answered(pending_.begin()->first);
  for (const pb::Request& part : pending.staged) link().send(part);
  link().send(pending.request);
}

void Session::start_waiting(Duration patience) {
  lost_at_ = os::uptime();
  patience_ = patience;
  has_told_of_wait_ = false;
}

Duration Session::first_patience() const {
  return address_.first_patience.value_or(is_remote() ? remote_patience : Duration());
}

Duration Session::within_time_limit(Duration wait) const {
  if (!address_.time_limit) return wait;
  return std::min(wait, std::max(*address_.time_limit - (lost_at_ - started_at_), shortest_time_limit));
}

void Session::connect() {
  const Duration waited = os::uptime() - lost_at_;
  const std::string directory = address_.directory.string();
  if (link_) {
    fail(Error(ErrorCode::unreachable, fmt::format("The server in {} does not answer. Is it paused?", directory)));
    return;
  }
  os::Fd socket;
  try {
    socket = net::connect_to(address_.directory);
    if (!socket && address_.open_bag && address_.open_bag()) {
      patience_ = std::max(patience_, address_.patience);
      socket = net::connect_to(address_.directory);
    }
  } catch (const Error& error) {
    fail(error);
    return;
  }
  if (!socket && waited >= within_time_limit(patience_)) {
    fail(Error(ErrorCode::unreachable,
               fmt::format("No server is running in {0}. Start one with: taskbag server --dir {0}", directory)));
  } else if (!socket) {
    retry_.after(std::min(std::clamp<Duration>(waited / 4, 2ms, 200ms), patience_ - waited));
  } else {
    link_.emplace(loop_, std::move(socket),
                  net::Link::Handlers{.on_frame = [this](std::string_view frame) { receive(frame); },
                                      .on_close = [this](const std::string&) { disconnect(); }});
    pb::Request request;
    *request.mutable_hello() = hello_from(number(id_), scope_);
    link_->send(request);
    retry_.after(within_time_limit(std::max<Duration>(address_.patience, 30s)));  // It may be reading a long journal.
  }
}

void Session::search() {
  if (!search_) {
    net::Access access;
    try {
      access = net::read_access(address_.access);
    } catch (const Error& error) {
      fail(error);
      return;
    }
    search_.emplace(loop_, std::move(access), hello_from(number(id_), scope_),
                    LeaderSearch::Handlers{.on_reply = [this](pb::Reply& reply) { receive(reply); },
                                           .on_lost = [this] { disconnect(); },
                                           .on_refused = [this](const Error& error) { fail(error); }});
  }
  const Duration waited = os::uptime() - lost_at_;
  const Duration patience = within_time_limit(std::max(patience_, shortest_time_limit));
  if (waited >= patience) return fail(search_->trouble());
  retry_.after((waited < quiet_wait ? std::min(patience, quiet_wait) : patience) - waited);
  if (waited >= quiet_wait && !std::exchange(has_told_of_wait_, true) && handlers_.on_waiting) {
    handlers_.on_waiting(search_->trouble());
  }
}

void Session::receive(std::string_view frame) {
  pb::Reply reply;
  net::decode(frame, reply) ? receive(reply)
                            : fail(Error(ErrorCode::unreachable, "The server sent a malformed frame."));
}

void Session::receive(pb::Reply& reply) {
  if (const auto found = pending_.find(reply.id()); found != pending_.end()) {
    const Callback callback = std::move(found->second.callback);
    pending_.erase(found);
    if (callback) callback(reply);
  } else if (reply.has_welcome()) {
    greet(reply.welcome());
  } else if (reply.has_failure()) {
    fail(error_in(reply));
  } else if (handlers_.on_push) {
    handlers_.on_push(reply);
  }
}

void Session::greet(const pb::Welcome& welcome) {
  if (welcomed_) disconnect();  // A new leader has replaced one that had not said it was going.
  retry_.cancel();
  welcome_ = welcome;
  welcomed_ = true;
  if (keeping_alive_) keep_alive();
  const std::uint64_t first_new = next_request_;
  if (handlers_.on_connect) handlers_.on_connect();
  for (auto& [id, pending] : pending_) {
    if (id < first_new) send(pending);
  }
}

void Session::disconnect() {
  link_.reset();
  heartbeat_.cancel();
  std::erase_if(pending_, [](const auto& entry) { return !entry.second.lasting; });
  retry_.after(2ms);
  if (!std::exchange(welcomed_, false)) return;
  start_waiting(address_.patience);
  if (handlers_.on_disconnect) handlers_.on_disconnect();
}

void Session::fail(const Error& error) {
  disconnect();
  search_.reset();
  retry_.cancel();
  pending_.clear();
  failed_ = true;
  if (!handlers_.on_failure) throw Error(error);
  handlers_.on_failure(error);
}

void Session::beat() {
  link_->send(pb::Request());
  keep_alive();
}

}  // namespace taskbag::client
