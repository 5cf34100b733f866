#include "client/taker.h"

#include <algorithm>

#include "bag/strings.h"
#include "os/clock.h"

namespace taskbag::client {

namespace {

// How long a call that is over waits for the server's last word. Tasks that come later are given back.
constexpr Duration grace = std::chrono::seconds(5);

}  // namespace

void Taker::on_ready() {
  ++connections_;
  for (const auto& call : calls_) ask(call);
  connection_.notify();
}

std::vector<Broker::Taken> Taker::take(const std::string& queue, std::size_t most, Duration timeout) {
  std::vector<Broker::Taken> tasks = await(queue, most, timeout);
  // A task that has been out before may be one that kills its taker, and must be blamed if it does so again.
  pb::Settle notice;
  for (const Broker::Taken& task : tasks) {
    if (task.lease.attempt > 1) add_lease(*notice.mutable_started(), task.lease);
  }
  if (!notice.started().empty()) {
    notice.set_queue(queue);
    const auto lock = connection_.lock();
    connection_.settle(std::move(notice));
  }
  return tasks;
}

std::optional<std::string> Taker::read(const std::string& queue, Duration timeout) {
  std::vector<Broker::Taken> seen = await(queue, 0, timeout);
  return seen.empty() ? std::nullopt : std::optional(std::move(seen.front().payload));
}

std::vector<Broker::Taken> Taker::await(const std::string& queue, std::size_t most, Duration timeout) {
  auto lock = connection_.lock();
  if (most > 0) connection_.join();
  const auto call = std::make_shared<Call>(Call{.queue = queue, .most = most});
  calls_.push_back(call);
  ask(call);
  try {
    const auto is_answered = [&] { return !call->tasks.empty() || call->refusal; };
    const bool is_in_time = connection_.wait(lock, is_answered, timeout);
    const Duration deadline = os::uptime() + grace;
    if (!is_in_time && connection_.session().connected()) {
      // However short the timeout, what is there already counts.
      connection_.wait(lock, [&] { return call->is_known; }, grace);
    }
    if (call->tasks.size() < most && !call->refusal) withdraw(lock, *call, deadline - os::uptime());
  } catch (const Error&) {
    calls_.remove(call);
    throw;
  }
  calls_.remove(call);
  if (call->refusal) throw Error(*call->refusal);
  return std::move(call->tasks);
}

void Taker::ask(const std::shared_ptr<Call>& call) {
  if (!connection_.is_ready()) return;
  const auto answered = [this, call](pb::Reply& reply) {
    call->is_known = true;
    if (reply.has_failure()) call->refusal = error_in(reply);
    connection_.notify();
  };
  if (call->most == 0) {
    pb::Request request;
    request.set_peek(call->queue);
    connection_.session().request_here(std::move(request), answered);
  } else if (call->tasks.size() < call->most) {
    connection_.consume(call->queue, call->most - call->tasks.size(), 0, answered);
  }
}

// Ends the credit that a call has left, and waits for the tasks that were on their way. Credit is per queue, so the
// other calls ask again.
void Taker::withdraw(Connection::Lock& lock, const Call& call, Duration timeout) {
  if (!connection_.is_ready()) return;
  const auto stopped = std::make_shared<bool>(false);
  connection_.stop_consuming(call.queue, [this, stopped](pb::Reply&) {
    *stopped = true;
    connection_.notify();
  });
  for (const auto& other : calls_) {
    if (other.get() != &call && other->queue == call.queue && other->most > 0) ask(other);
  }
  connection_.wait(lock, [&, connections = connections_] { return *stopped || connections_ != connections; }, timeout);
}

void Taker::on_push(const pb::Reply& reply) {
  if (reply.has_delivery()) hand_out(reply.delivery());
  for (const auto& call : calls_) {
    if (!reply.has_peeked() || call->most != 0 || call->queue != reply.peeked().queue()) continue;
    call->tasks.push_back({.payload = reply.peeked().payloads().data()});
  }
  connection_.notify();
}

void Taker::hand_out(const pb::Delivery& delivery) {
  bag::StringReader payloads(delivery.payloads());
  bag::Numbers unwanted;
  const auto wants_one = [&](const auto& call) {
    return call->queue == delivery.queue() && call->tasks.size() < call->most;
  };
  for (const bag::Span& span : bag::spans_in(delivery.spans())) {
    for (QueueTaskId id = span.ids.first; id < span.ids.end; ++id) {
      Broker::Taken task{{id, span.attempt}, std::string(payloads.next())};
      if (const auto call = std::ranges::find_if(calls_, wants_one); call != calls_.end()) {
        (*call)->tasks.push_back(std::move(task));
      } else {
        add_lease(unwanted, task.lease);
      }
    }
  }
  connection_.give_back(delivery.queue(), unwanted);
}

}  // namespace taskbag::client
