#include "client/bag_feed.h"

#include "bag/strings.h"

namespace taskbag::client {

namespace {

constexpr std::size_t batch_bytes = 512 * KiB;
constexpr std::size_t window_bytes = 8 * MiB;
constexpr std::uint64_t drops_per_request = 500'000;

}  // namespace

BagFeed::BagFeed(Connection& connection, Watches& watches, pb::Put settings, std::uint64_t window, Listener* listener)
    : connection_(connection), watches_(watches), settings_(std::move(settings)), window_(window), listener_(listener) {
  if (listener == nullptr) return;
  const auto lock = connection_.lock();
  watch_ = watches_.open({.queue = settings_.queue(),
                          .on_ended = [listener](std::span<Listed> tasks) { listener->on_ended(tasks); },
                          .on_failure =
                              [this](const Error& error) {
                                if (!error_) error_ = error;
                                watch_.reset();
                                listener_->on_lost(error);
                              }});
  failures_ = connection_.failures();
}

BagFeed::~BagFeed() {
  auto lock = connection_.lock();
  // Its callbacks must not outlive it, so it waits for every reply, even after an error.
  connection_.wait(lock, [&] { return open_requests_ == 0 || connection_.failures() != failures_; });
  watches_.close(watch_);
}

// Sends at once if nothing is on its way. Otherwise tasks gather until that is answered, or they make a good batch.
void BagFeed::send_if_due() {
  const std::uint64_t gathered = put_ - sent_;
  if (gathered == 0 || error_) return;
  const std::size_t bytes = batch_.data().size();
  if (sent_ != durable_ && gathered * 2 < window_ && bytes < batch_bytes) return;
  pb::Request request;
  request.set_after(sent_ != durable_ ? last_put_ : 0);
  *request.mutable_put() = settings_;
  request.mutable_put()->mutable_payloads()->Swap(&batch_);
  batch_.mutable_data()->reserve(std::min(bytes, batch_bytes));
  sent_ = put_;
  bytes_on_the_way_ += bytes;
  last_put_ = connection_.session().request(std::move(request), [this, gathered, bytes](pb::Reply& reply) {
    --open_requests_;
    bytes_on_the_way_ -= bytes;
    if (!error_) on_put(reply, gathered);
    connection_.notify();
  });
  ++open_requests_;
}

void BagFeed::on_put(const pb::Reply& reply, std::uint64_t count) {
  if (reply.has_failure()) {
    error_ = error_in(reply);
    if (watch_) listener_->on_refused(*error_);
    return;
  }
  durable_ += count;
  if (watch_) {
    listener_->on_stored(reply.number(), count);
    watches_.add(watch_, {{reply.number(), reply.number() + count}});
  }
  send_if_due();
}

void BagFeed::check() {
  if (connection_.failures() != failures_ && open_requests_ > 0) {
    if (!error_) error_ = connection_.last_failure();
    open_requests_ = 0;  // The session has dropped them.
  }
  failures_ = connection_.failures();
  if (error_) throw Error(*error_);
}

template <class Condition>
void BagFeed::wait(Connection::Lock& lock, Condition condition) {
  check();
  if (condition()) return;
  connection_.wait(lock, [&] { return condition() || error_ || connection_.failures() != failures_; });
  check();
}

void BagFeed::put(std::string_view payload) {
  auto lock = connection_.lock();
  wait(lock, [&] { return put_ - durable_ < window_ && bytes_on_the_way_ < window_bytes; });
  bag::append(batch_, payload);
  ++put_;
  send_if_due();
}

void BagFeed::flush() {
  auto lock = connection_.lock();
  wait(lock, [&, put = put_] { return durable_ >= put; });
}

std::uint64_t BagFeed::durable() const {
  const auto lock = connection_.lock();
  return durable_;
}

void BagFeed::follow(std::span<const QueueTaskId> ids) {
  bag::IdSet set;
  for (const QueueTaskId id : ids) set.add(bag::Range::of(id));
  const auto lock = connection_.lock();
  check();
  watches_.add(watch_, set.ranges());
}

void BagFeed::forget(QueueTaskId id) {
  const auto lock = connection_.lock();
  if (!watch_) return;
  to_drop_.add(bag::Range::of(id));
  send_drops();
}

void BagFeed::send_drops() {
  if (is_dropping_ || to_drop_.empty()) return;
  pb::Request request;
  request.mutable_drop_answers()->set_queue(settings_.queue());
  for (const bag::Range range : to_drop_.lowest(drops_per_request)) {
    bag::append(*request.mutable_drop_answers()->mutable_ranges(), range);
    to_drop_.remove(range);
  }
  is_dropping_ = true;
  ++open_requests_;
  connection_.session().request(std::move(request), [this](pb::Reply&) {
    --open_requests_;
    is_dropping_ = false;
    send_drops();
    connection_.notify();
  });
}

}  // namespace taskbag::client
