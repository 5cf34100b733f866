#include "gateway/bag_link.h"

#include <fmt/core.h>

#include "client/location.h"
#include "net/failure.h"
#include "os/clock.h"
#include "os/hash.h"

namespace taskbag::gateway {

namespace {

using namespace std::chrono_literals;

// Long enough for an election or a restart.
constexpr Duration patience = 3s;
constexpr Duration longest_request = 20s;
constexpr std::size_t key_bytes = 200;
constexpr Duration beat = 1s;
constexpr int most_silent_beats = 5;

// It changes nothing when it is sent again, so it also serves as a pulse.
pb::Request subscription() {
  pb::Request request;
  request.mutable_subscribe();
  return request;
}

}  // namespace

BagLink::BagLink(net::Loop& loop, Address address, std::function<void(const std::string&)> on_notice)
    : address_(std::move(address)),
      on_notice_(std::move(on_notice)),
      session_(loop, client::with_steady_patience(address_, patience),
               {.on_connect = [this] { greet(); },
                .on_push =
                    [this](pb::Reply& reply) {
                      for (const auto& listener : on_push) listener(reply);
                    },
                .on_failure = [this](const Error& error) { give_up(error); }}),
      revive_(loop, [this] { session_.revive(); }),
      deadline_(loop, [this] { check_deadlines(); }),
      pulse_(loop, [this] { take_pulse(); }) {}

void BagLink::request(pb::Request request, Callback callback, std::vector<pb::Tasks> staged) {
  const std::uint64_t number = next_++;
  if (trouble_ || is_stalled_) {
    refused_.push_back(std::move(callback));
    return deadline_.within({});
  }
  pending_.emplace_hint(pending_.end(), number, Pending{std::move(callback), os::uptime() + longest_request});
  if (!deadline_.pending()) deadline_.after(longest_request);
  const auto answered = [this, number](pb::Reply& reply) {
    is_stalled_ = false;
    silent_beats_ = 0;
    if (const auto entry = pending_.extract(number)) entry.mapped().callback(reply);
  };
  session_.request(std::move(request), answered, std::move(staged));
}

void BagLink::ask(const http::Exchange& exchange, pb::Request request, Callback then, std::vector<pb::Tasks> staged) {
  auto answered = [exchange, then = std::move(then)](pb::Reply& reply) {
    if (exchange.is_open()) exchange.attempt([&] { then(client::check(reply)); });
  };
  this->request(std::move(request), std::move(answered), std::move(staged));
}

void BagLink::greet() {
  is_stalled_ = awaits_pulse_ = false;
  // A cluster replaces a paused leader, and each answer costs it a write to etcd.
  if (welcome().nodes().empty()) pulse_.after(beat);
  if (std::exchange(trouble_, std::nullopt)) on_notice_("The gateway has reached its bag.");
  session_.request_here(subscription());
  for (const auto& listener : on_connect) listener();
}

void BagLink::give_up(const Error& error) {
  if (!std::exchange(trouble_, error)) on_notice_(fmt::format("The gateway cannot reach its bag. {}", error.what()));
  revive_.after(error.code() == ErrorCode::unreachable ? Duration() : 1s);
  fail_until(forever);
}

// Clients are not told where the bag is, or what its key lacks.
void BagLink::fail_until(Duration time) {
  const auto fail = [](const Callback& callback, std::string_view fate) {
    pb::Reply reply =
        net::failure_reply(0, Error(ErrorCode::unreachable, fmt::format("The bag does not answer. {}", fate)));
    callback(reply);
  };
  for (const Callback& callback : std::exchange(refused_, {})) fail(callback, "Nothing was changed.");
  while (!pending_.empty() && pending_.begin()->second.deadline <= time) {
    is_stalled_ = session_.connected();
    fail(pending_.extract(pending_.begin()).mapped().callback, "A change may or may not have been made.");
  }
}

void BagLink::check_deadlines() {
  const Duration now = os::uptime();
  fail_until(now);
  if (!pending_.empty()) deadline_.within(pending_.begin()->second.deadline - now);
}

// A paused server keeps its socket open. Beats are counted, and not time, since a pause may have held this process too.
void BagLink::take_pulse() {
  if (!session_.connected()) return;
  pulse_.after(beat);
  if (std::exchange(awaits_pulse_, true)) {
    if (++silent_beats_ >= most_silent_beats) is_stalled_ = true;
    return;
  }
  silent_beats_ = 0;
  session_.request_here(subscription(), [this](pb::Reply&) { is_stalled_ = awaits_pulse_ = false; });
}

void add_idempotency_key(pb::Request& write, const Call& call) {
  const std::optional<std::string_view> key = call.request.header("idempotency-key");
  if (!key) return;
  if (key->empty() || key->size() > key_bytes) {
    throw http::Refusal(400, fmt::format("An Idempotency-Key must have 1 to {} bytes.", key_bytes), "Idempotency-Key");
  }
  write.set_key(fmt::format("http/{}/{}", call.token->id, *key));
  write.set_body(os::hash(call.request.body, os::hash(call.request.method + ' ' + call.request.target)) | 1U);
}

}  // namespace taskbag::gateway
