#include "client/connection.h"

#include <fmt/core.h>
#include <unistd.h>

#include "bag/strings.h"
#include "client/patience.h"
#include "os/host.h"

namespace taskbag::client {

namespace {

constexpr Duration shortest_greeting = std::chrono::seconds(1);

}  // namespace

pb::Put empty_put(std::string_view queue, const PutOptions& options) {
  pb::Put put;
  put.set_queue(std::string(queue));
  put.set_priority(options.priority);
  put.set_retries(options.retries);
  if (options.start_at) put.set_start_at(to_micros(*options.start_at));
  if (options.expires_at) put.set_expires_at(std::max<std::int64_t>(to_micros(*options.expires_at), 1));
  return put;
}

void add_lease(bag::Numbers& spans, const Lease& lease) {
  bag::append(spans, bag::Span{bag::Range::of(lease.id), lease.attempt});
}

void add_results(pb::Settle& settle, QueueTaskId id, const Results& results) {
  if (results.answer()) {
    settle.add_answered(id);
    bag::append(*settle.mutable_answers(), *results.answer());
  }
  for (const auto& [queue, payload, options] : results.entries()) {
    bag::append(*(*settle.add_puts() = empty_put(queue, options)).mutable_payloads(), payload);
  }
}

Connection::Connection(Address address, Handlers handlers)
    : handlers_(std::move(handlers)),
      session_(loop_, address,
               {.on_connect = [this] { on_connect(); },
                .on_push = [this](pb::Reply& reply) { on_push(reply); },
                .on_failure = [this](const Error& error) { on_failure(error); }}) {
  // The session would wait longer for a local server that accepts the connection and then says nothing.
  net::Timer silence(loop_, [&] {
    last_failure_.emplace(
        ErrorCode::unreachable,
        fmt::format("The server in {} does not answer. Is it paused, or still starting?", address.directory.string()));
  });
  if (address.first_patience && address.access.empty())
    silence.after(std::max(*address.first_patience, shortest_greeting));
  loop_.run_until([&] { return session_.connected() || last_failure_; });
  silence.cancel();
  if (last_failure_) throw Error(*last_failure_);
  is_running_ = true;
  thread_.emplace(loop_);
}

bool Connection::wait(Lock& lock, const std::function<bool()>& done, Duration timeout) {
  if (done()) return true;
  session_.revive();
  const auto is_over = [&, failures = failures_] { return failures_ != failures || done(); };
  if (!wait_for(changed_, lock, timeout, is_over)) return false;
  if (!done()) throw Error(*last_failure_);
  return true;
}

std::optional<pb::Reply> Connection::call(Lock& lock, pb::Request request, Duration timeout) {
  const auto answer = std::make_shared<std::optional<pb::Reply>>();
  session_.request(std::move(request), [this, answer](pb::Reply& reply) {
    *answer = std::move(reply);
    notify();
  });
  if (!wait(lock, [&] { return answer->has_value(); }, timeout)) return std::nullopt;
  return std::move(check(**answer));
}

void Connection::join(const std::string& name, const std::string& group) {
  if (holder_) return;
  holder_.emplace().set_name(name.empty() ? fmt::format("{}-{}", os::host_name(), ::getpid()) : name);
  holder_->set_group(group);
  session_.keep_alive();
  on_connect();
}

void Connection::on_connect() {
  is_ready_ = !holder_;
  if (is_ready_) {
    if (is_running_) handlers_.on_ready({});
    return;
  }
  pb::Request request;
  *request.mutable_join()->mutable_holder() = *holder_;
  for (const auto& [key, ids] : leases_) {
    pb::QueueLeases& listed = *request.mutable_join()->mutable_leases()->add_queues();
    listed.set_queue(key.first);
    for (const bag::Range range : ids.ranges()) bag::append(*listed.mutable_spans(), bag::Span{range, key.second});
  }
  session_.request_here(std::move(request), [this](pb::Reply& reply) {
    if (reply.has_failure()) return on_failure(error_in(reply));
    for (const pb::QueueLeases& lost : reply.outdated().queues()) forget(lost.queue(), lost.spans());
    is_ready_ = true;
    handlers_.on_ready(reply.outdated());
    notify();
  });
}

void Connection::on_push(pb::Reply& reply) {
  for (const bag::Span& span : bag::spans_in(reply.delivery().spans())) {
    leases_[{reply.delivery().queue(), span.attempt}].add(span.ids);
  }
  handlers_.on_push(reply);
}

void Connection::on_failure(const Error& error) {
  ++failures_;
  last_failure_ = error;
  leases_.clear();  // Whatever still is ours goes back when it is not listed.
  if (handlers_.on_failure) handlers_.on_failure(error);
  notify();
}

void Connection::consume(const std::string& queue, std::uint64_t credit, std::uint32_t threads,
                         Session::Callback callback) {
  if (!is_ready()) return;
  pb::Request request;
  request.mutable_consume()->set_queue(queue);
  request.mutable_consume()->set_credit(static_cast<std::uint32_t>(std::min<std::uint64_t>(credit, UINT32_MAX)));
  request.mutable_consume()->set_threads(threads);
  session_.request_here(std::move(request), std::move(callback));
}

void Connection::stop_consuming(const std::string& queue, Session::Callback callback) {
  pb::Request request;
  request.mutable_consume()->set_queue(queue);
  request.mutable_consume()->set_stop(true);
  session_.request_here(std::move(request), std::move(callback));
}

void Connection::settle(pb::Settle settle, Session::Callback callback) {
  bag::Numbers ending = settle.done();
  ending.MergeFrom(settle.failed());
  auto answered = [this, queue = settle.queue(), ending, callback = std::move(callback)](pb::Reply& reply) {
    if (reply.has_failure()) {
      fail_instead(queue, ending, reply.failure().message());
    } else {
      forget(queue, ending);
    }
    if (callback) callback(reply);
  };
  pb::Request request;
  *request.mutable_settle() = std::move(settle);
  session_.request(std::move(request), std::move(answered));
}

// Results that are refused leave their task unfinished, and it must not stay leased for ever.
void Connection::fail_instead(const std::string& queue, const bag::Numbers& spans, const std::string& why) {
  pb::Request request;
  request.mutable_settle()->set_queue(queue);
  *request.mutable_settle()->mutable_failed() = spans;
  request.mutable_settle()->set_error(why);
  session_.request(std::move(request), [this, queue, spans](pb::Reply&) { forget(queue, spans); });
}

// This is never sent twice, because the same attempt may be given out again. After a broken connection the leases are
// simply not listed.
void Connection::give_back(const std::string& queue, const bag::Numbers& spans) {
  if (spans.empty()) return;
  forget(queue, spans);
  pb::Request request;
  request.mutable_settle()->set_queue(queue);
  *request.mutable_settle()->mutable_returned() = spans;
  session_.request_here(std::move(request));
}

void Connection::forget(const std::string& queue, const bag::Numbers& spans) {
  for (const bag::Span& span : bag::spans_in(spans)) {
    const auto held = leases_.find({queue, span.attempt});
    if (held == leases_.end()) continue;
    held->second.remove(span.ids);
    if (held->second.empty()) leases_.erase(held);
  }
}

}  // namespace taskbag::client
