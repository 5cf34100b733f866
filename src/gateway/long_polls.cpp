#include "gateway/long_polls.h"

namespace taskbag::gateway {

namespace {

using namespace std::chrono_literals;

constexpr Duration longest_wait = 5min;
constexpr Duration time_to_conclude = 10s;

}  // namespace

LongPolls::LongPolls(const Context& context) : context_(context) {
  context.bag->on_connect.emplace_back([this] {
    for (const auto& [key, poll] : polls_) ask(key, poll);
  });
}

Duration LongPolls::wait_in(const Call& call) { return call.duration("wait", longest_wait).value_or(Duration()); }

void LongPolls::open(const Call& call, std::string topic, Steps steps) {
  const Duration wait = wait_in(call);
  if (!context_.bag->is_up()) throw http::Refusal(503, "The bag does not answer. Nothing was changed.");
  const Key key{std::move(topic), opened_++};
  Poll& poll = polls_.emplace(key, Poll{call.exchange, call.token->hash, std::move(steps)}).first->second;
  poll.is_over = wait == Duration();
  poll.timer = std::make_unique<net::Timer>(context_.loop, [this, key] { time_out(key); });
  poll.timer->after(poll.is_over ? time_to_conclude : wait);
  ask(key, poll);
  // One that does not wait is answered like any other request, also if its client has ended its side.
  if (wait > Duration()) call.exchange.when_gone([this, key] { abandon(key); });
}

void LongPolls::ask(const Key& key, const Poll& poll) {
  poll.steps.start(answer_for(key));
  if (poll.is_over) poll.steps.conclude(answer_for(key));
}

// The key is a copy, since the timer that held it may end here.
void LongPolls::time_out(Key key) {  // NOLINT(performance-unnecessary-value-param)
  Poll& poll = polls_.at(key);
  if (!std::exchange(poll.is_over, true)) {
    poll.timer->after(time_to_conclude);
    return poll.steps.conclude(answer_for(key));
  }
  const http::Exchange exchange = poll.exchange;
  abandon(key);
  exchange.respond(http::problem(503, "The bag does not answer."));
}

void LongPolls::abandon(const Key& key) {
  const auto entry = polls_.extract(key);
  if (entry && entry.mapped().steps.abandon) entry.mapped().steps.abandon();
}

bool LongPolls::answer(const std::string& topic, const http::Response& response) {
  std::vector<Key> keys;
  for (auto poll = polls_.lower_bound({topic, 0}); poll != polls_.end() && poll->first.first == topic; ++poll) {
    keys.push_back(poll->first);
  }
  bool was_received = false;
  for (const Key& key : keys) was_received |= end(key, response);
  return was_received;
}

bool LongPolls::end(const Key& key, const http::Response& response) {
  const auto entry = polls_.extract(key);
  if (!entry || !entry.mapped().exchange.is_open()) return false;
  const bool is_allowed = context_.tokens.is_valid(entry.mapped().token_hash);
  entry.mapped().exchange.respond(is_allowed ? response
                                             : http::problem(401, "The token was revoked or expired during the wait."));
  return is_allowed;
}

LongPolls::Answer LongPolls::answer_for(const Key& key) {
  return [this, key](const http::Response& response) { end(key, response); };
}

BagLink::Callback unless_failed(LongPolls::Answer answer, BagLink::Callback then) {
  return [answer = std::move(answer), then = std::move(then)](pb::Reply& reply) {
    if (reply.has_failure()) return answer(http::problem(client::error_in(reply)));
    if (then) then(reply);
  };
}

}  // namespace taskbag::gateway
