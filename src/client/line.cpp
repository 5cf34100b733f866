#include "client/line.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "net/tls.h"
#include "os/clock.h"

namespace taskbag::client {

using namespace std::chrono_literals;

namespace {

constexpr Duration longest_dial = 4s;
constexpr Duration longest_queue = 10s;
// A connection that ends sooner than this counts as a failed dial, so that no server is dialled in a tight loop.
constexpr Duration shortest_call = 5ms;

}  // namespace

Error error_in(const pb::Reply& reply) {
  return {static_cast<ErrorCode>(reply.failure().code()), reply.failure().message()};
}

pb::Reply& check(pb::Reply& reply) {
  if (reply.has_failure()) throw error_in(reply);
  return reply;
}

pb::Hello hello_from(std::uint64_t client, pb::Scope scope) {
  pb::Hello hello;
  hello.set_version(net::protocol_version);
  hello.set_client(client);
  hello.set_scope(scope);
  return hello;
}

Line::Line(net::Loop& loop, std::string address, net::Access access, pb::Hello hello, Handlers handlers)
    : loop_(loop),
      address_(std::move(address)),
      access_(std::move(access)),
      handlers_(std::make_shared<const Handlers>(std::move(handlers))),
      timer_(loop, [this] { on_timer(); }) {
  *hello_.mutable_hello() = std::move(hello);
  timer_.after({});
}

void Line::set_pace(const Pace& pace) {
  const bool has_new_pulse = std::exchange(pace_, pace).pulse != pace.pulse;
  if (!is_up_ || !has_new_pulse) return;
  received_at_beat_.reset();
  pace.pulse == Duration() ? timer_.cancel() : timer_.after(pace.pulse);
}

void Line::hang_up(Duration pause) {
  dial_.reset();
  link_.reset();
  is_up_ = false;
  received_at_beat_.reset();
  timer_.after(pause);
}

void Line::dial_within(Duration time) {
  if (!dial_ && !link_) timer_.within(time);
}

void Line::dial() {
  try {
    dial_.emplace(loop_, net::Endpoint::parse(address_), failed_dials_, [this] { say_hello(); });
  } catch (const Error& error) {
    go_down(Error(ErrorCode::unreachable, error.what()));
  }
}

void Line::say_hello() {
  os::Fd socket;
  try {
    socket = dial_->socket();
  } catch (const Error& error) {
    go_down(error);
    return;
  }
  dial_.reset();
  link_.emplace(loop_, std::move(socket),
                net::Link::Handlers{.on_frame = [this](std::string_view frame) { receive(frame); },
                                    .on_close = [this](const std::string& fault) { closed(fault); }},
                net::Tls::client(access_.key, access_.scope));
  link_->send(hello_);
  timer_.after(std::min(pace_.dial_time * (1U << std::min(slow_dials_, 8U)), longest_dial));
}

void Line::receive(std::string_view frame) {
  pb::Reply reply;
  if (!net::decode(frame, reply)) return go_down(unreachable("sent a malformed frame"));
  if (reply.id() == 0 && reply.has_failure() && !is_up_) return go_down(error_in(reply));
  if (!std::exchange(is_up_, true)) {
    up_since_ = os::uptime();
    slow_dials_ = 0;
    received_at_beat_.reset();
    pace_.pulse == Duration() ? timer_.cancel() : timer_.after(pace_.pulse);
  }
  if (reply.id() == 0 && reply.kind_case() == pb::Reply::KIND_NOT_SET) return;
  const auto handlers = handlers_;
  handlers->on_reply(reply);
}

void Line::closed(const std::string& fault) {
  if (!fault.empty() && !link_->tls()->proven_scope()) {
    go_down(Error(ErrorCode::denied, fmt::format("The server at {} {}. Copy the bag's access file again: this one "
                                                 "is out of date, or belongs to another bag.",
                                                 address_, fault)));
  } else if (link_->error() != 0) {
    go_down(Error(ErrorCode::unreachable, fmt::format("{}: {}.", address_, std::strerror(link_->error()))));
  } else {
    go_down(unreachable("closed the connection"));
  }
}

void Line::on_timer() {
  if (!link_) return dial();
  // A server that has begun the handshake, or keeps taking connections, is busy rather than gone. To dial again is to
  // join the end of its queue.
  const bool is_queued = link_->bytes_sent() > 0 && slow_dials_ >= 2;
  if (!is_up_ && (link_->bytes_received() > 0 || is_queued) && received_at_beat_ != link_->bytes_received()) {
    received_at_beat_ = link_->bytes_received();
    return timer_.after(longest_queue);
  }
  if (!is_up_ || received_at_beat_ == link_->bytes_received()) {
    if (!is_up_ && link_->bytes_sent() > 0) ++slow_dials_;
    return go_down(unreachable("is silent"));
  }
  received_at_beat_ = link_->bytes_received();
  link_->send(pb::Request());
  timer_.after(pace_.pulse);
}

void Line::go_down(const Error& error) {
  if (!is_up_) ++failed_dials_;
  const bool was_in_use = is_up_ && os::uptime() - up_since_ >= shortest_call;
  pause_ = was_in_use ? Duration() : std::clamp<Duration>(2 * pause_, 2ms, pace_.longest_pause);
  hang_up(pause_);
  const auto handlers = handlers_;
  handlers->on_down(error);
}

Error Line::unreachable(std::string_view why) const {
  return {ErrorCode::unreachable, fmt::format("{} {}.", address_, why)};
}

}  // namespace taskbag::client
