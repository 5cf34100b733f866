#include "rpc/caller.h"

#include <fmt/core.h>

#include <algorithm>

#include "client/patience.h"
#include "os/text.h"
#include "rpc/exceptions.h"
#include "rpc/naming.h"
#include "taskbag/limits.h"

namespace taskbag::rpc {

namespace {

// Each look at the deadlines goes through all open calls, so looks are spaced out by this much for each.
constexpr std::chrono::nanoseconds pause_per_call(100);
constexpr std::size_t longest_token = 64;
// With this many calls open, a new one waits for others to join it: until they are a fraction of all, until somebody
// expects an answer, or for this long.
constexpr std::size_t deep_pipeline = 64;
constexpr std::size_t batches_in_flight = 4;
constexpr std::size_t largest_batch = 1024;
constexpr Duration longest_gathering = std::chrono::milliseconds(1);

std::exception_ptr unreachable(const Call& call, std::string_view why, bool may_have_run) {
  const std::string_view fate = may_have_run ? "may or may not have run" : "was not run";
  return std::make_exception_ptr(
      Unreachable(fmt::format("{} {}. {}", call.target->full_name, fate, why), may_have_run));
}

std::exception_ptr timeout(const Call& call) {
  return std::make_exception_ptr(Timeout(
      fmt::format("{} was not answered within {}.", call.target->full_name, os::format_duration(call.timeout))));
}

}  // namespace

Caller::Failures::~Failures() {
  for (const auto& [reply, error] : *this) reply->fail(error);
}

Caller::Caller(Transport& transport) {
  courier_->set_source({[this] { hurry(); }, std::bind_front(&Caller::attend, this)});
  interceptors_courier_->set_source({[this] { hurry(); }, [this](const Promise&, Duration) { hurry(); }});
  const std::scoped_lock lock(mutex_);
  route_ = transport.route(*this);
  watcher_ = std::thread([this] { watch_deadlines(); });
}

Caller::~Caller() {
  {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
  }
  changed_.notify_one();
  route_->hurry();
  watcher_.join();
  courier_->set_source({});
  interceptors_courier_->set_source({});
  route_.reset();
  interceptors_courier_->finish();
  courier_->finish();
}

Reply Caller::pass_on(Reply intercepted) {
  if (intercepted->is_settled()) return intercepted;
  Reply reply = std::make_shared<Promise>(courier_);
  // While it is expected, nobody waits for it at the connection, where another thread's settling it would go unheard.
  courier_->expect(*reply, {});
  intercepted->then([intercepted, reply, courier = courier_] {
    intercepted->error() ? reply->fail(intercepted->error()) : reply->fulfil(intercepted->bytes());
    courier->end_expecting();
  });
  return reply;
}

Reply Caller::call(Call call, bool is_intercepted) {
  Reply reply = std::make_shared<Promise>(is_intercepted && !call.is_awaited ? interceptors_courier_ : courier_);
  const Duration now = os::uptime();
  const Duration deadline = now + std::min(call.timeout, client::longest_wait);
  Open open{std::move(call), reply, deadline};
  Failures failures;
  std::unique_lock lock(mutex_);
  open.order = next_id_;
  open_bytes_ += open.call.arguments.size();
  if (open_.size() >= limits::open_calls || open_bytes_ > limits::open_call_bytes) {
    const std::string why = fmt::format("A client can have at most {} calls open, with {} of arguments.",
                                        limits::open_calls, os::format_size(limits::open_call_bytes));
    fail(open, unreachable(open.call, why, false), failures);
    return reply;
  }
  next_look_ = std::min(next_look_, open.deadline);
  const bool is_awaited = open.call.is_awaited;
  const bool gathers = !is_awaited && open_.size() >= deep_pipeline;
  send(std::move(open), now, failures, is_awaited || gathers);
  if (gathers && (gathered_.empty() || hurry_at_ == forever)) hurry_at_ = now + longest_gathering;
  if (gathers || is_awaited) gathered_.push_back(reply.get());
  const bool is_batch =
      gathered_.size() >= largest_batch || (gathers && gathered_.size() * batches_in_flight >= open_.size());
  if (is_batch) gathered_.clear();
  if (std::min(next_look_, hurry_at_) < wake_at_) {
    wake_at_ = {};
    changed_.notify_one();
  }
  lock.unlock();
  if (is_batch) courier_->is_expecting() ? route_->hurry() : route_->flush();
  if (is_awaited && failures.empty()) reply->wait();
  return reply;
}

// Sending a few calls just because an older one is awaited would make batches ever smaller.
void Caller::attend(const Promise& reply, Duration timeout) {
  std::unique_lock lock(mutex_);
  const bool is_here = std::ranges::find(gathered_, &reply) != gathered_.end();
  if (is_here) gathered_.clear();
  lock.unlock();
  if (is_here) route_->flush();
  route_->attend([&] { return reply.is_settled(); }, timeout);
}

void Caller::hurry() {
  {
    const std::scoped_lock lock(mutex_);
    gathered_.clear();
  }
  route_->hurry();
}

void Caller::send(Open&& open, Duration now, Failures& failures, bool can_gather) {
  const Target& target = *open.call.target;
  if (now >= open.deadline) {
    fail(open, open.why_held.empty() ? timeout(open.call) : unreachable(open.call, open.why_held, open.losses > 0),
         failures);
    return;
  }
  if (open.call.target != last_target_) {
    last_target_ = open.call.target;
    const auto found = tokens_.find(target.full_name);
    last_token_ = found != tokens_.end() ? std::string_view(found->second) : std::string_view();
  }
  open.went_by_token = !open.went_by_token && !last_token_.empty();
  const Request request{next_id_++,
                        target.queue,
                        open.went_by_token ? last_token_ : std::string_view(target.full_name),
                        target.codec->name(),
                        open.call.arguments,
                        open.deadline - now,
                        target.waits_for_server,
                        now};
  try {
    if (std::optional<std::string> why_offline = route_->send(request, can_gather)) {
      hold(std::move(open), std::move(*why_offline));
      return;
    }
  } catch (const Error& error) {
    fail(open, unreachable(open.call, error.what(), open.losses > 0), failures);
    return;
  }
  open.why_held.clear();
  open_.emplace(request.id, std::move(open));
}

void Caller::hold(Open&& open, std::string why) {
  open.why_held = why.empty() ? "The broker cannot be reached." : std::move(why);
  open_.emplace(next_id_++, std::move(open));
}

void Caller::answered(std::uint64_t id, Answer&& answer) {
  Failures failures;
  std::unique_lock lock(mutex_);
  const auto found = open_.find(id);
  if (found == open_.end()) return;
  Open open = std::move(found->second);
  open_.erase(found);
  const Target& target = *open.call.target;
  if (answer.status != Status::ok && answer.status != Status::threw) return react(std::move(open), answer, failures);
  if (answer.status == Status::ok && is_token(answer.label) && answer.label.size() <= longest_token) {
    tokens_[target.full_name] = std::move(answer.label);
    last_target_.reset();
  }
  count_out(open);
  lock.unlock();
  answer.status == Status::ok ? open.reply->fulfil(std::move(answer.body))
                              : open.reply->fail(exception_from(answer, target.exceptions, *target.codec));
}

void Caller::react(Open&& open, const Answer& answer, Failures& failures) {
  const Target& target = *open.call.target;
  bool goes_again = false;
  switch (answer.status) {
    case Status::unknown_token:
      tokens_.erase(target.full_name);
      last_target_.reset();
      if ((goes_again = open.went_by_token)) break;
      [[fallthrough]];
    case Status::unsupported:
    case Status::malformed:
      return fail(open, std::make_exception_ptr(Unsupported(answer.body)), failures);
    case Status::expired:
      return fail(open, timeout(open.call), failures);
    case Status::no_server:
      if (target.waits_for_server) return hold(std::move(open), nobody_serves(target.queue));
      return fail(open, unreachable(open.call, nobody_serves(target.queue), open.losses > 0), failures);
    case Status::offline:
      return hold(std::move(open), answer.body);
    case Status::returned:
      goes_again = true;
      break;
    case Status::refused:
      break;
    default:
      // It may be the call that brings its servers down.
      goes_again = ++open.losses < limits::losses && answer.status == Status::lost && target.is_idempotent;
  }
  if (!goes_again) return fail(open, unreachable(open.call, answer.body, open.losses > 0), failures);
  send(std::move(open), os::uptime(), failures);
}

void Caller::broken(const std::string& why) {
  Failures failures;
  const std::scoped_lock lock(mutex_);
  for (Open& open : extract([](const Open& each) { return each.why_held.empty(); })) {
    react(std::move(open), {Status::lost, {}, why}, failures);
  }
}

void Caller::reachable() {
  Failures failures;
  const std::scoped_lock lock(mutex_);
  const Duration now = os::uptime();
  for (Open& open : extract([](const Open& each) { return !each.why_held.empty(); })) {
    send(std::move(open), now, failures);
  }
}

void Caller::fail(Open& open, std::exception_ptr error, Failures& failures) {
  count_out(open);
  failures.emplace_back(std::move(open.reply), std::move(error));
}

void Caller::count_out(const Open& open) {
  open_bytes_ -= open.call.arguments.size();
  if (is_closing_) changed_.notify_one();
}

// In the order in which they were made.
template <class Condition>
std::vector<Caller::Open> Caller::extract(Condition condition) {
  std::vector<Open> taken;
  boost::unordered::erase_if(open_, [&](auto& entry) {
    if (!condition(entry.second)) return false;
    taken.push_back(std::move(entry.second));
    return true;
  });
  std::ranges::sort(taken, {}, &Open::order);
  return taken;
}

void Caller::watch_deadlines() {
  for (;;) {
    Failures failures;
    std::unique_lock lock(mutex_);
    if (is_closing_ && open_.empty()) return;
    const Duration now = os::uptime();
    if (now >= hurry_at_) {
      hurry_at_ = forever;
      lock.unlock();
      hurry();
      continue;
    }
    if (now < next_look_) {
      wake_at_ = std::min(next_look_, hurry_at_);
      changed_.wait_for(lock, std::min(wake_at_ - now, client::longest_wait));
      continue;
    }
    // An overdue call fails in send().
    for (Open& open : extract([&](const Open& each) { return each.deadline <= now; }))
      send(std::move(open), now, failures);
    next_look_ = forever;
    for (const auto& [id, open] : open_) next_look_ = std::min(next_look_, open.deadline);
    next_look_ = std::max(next_look_, now + std::chrono::duration_cast<Duration>(pause_per_call * std::ssize(open_)));
  }
}

}  // namespace taskbag::rpc
