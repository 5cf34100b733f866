#include "worker/event_batch.h"

namespace taskbag::worker {

namespace {

constexpr Duration linger = std::chrono::milliseconds(10);
constexpr std::size_t batch_bytes = 128 * KiB;
constexpr std::size_t most_unsent_bytes = 512 * KiB;
constexpr std::size_t event_bytes = 64;  // Roughly, without its output.

template <class Message>
Message& identify(Message& message, const Order& order) {
  message.set_task(order.assignment.attempt().task());
  message.set_attempt(order.assignment.attempt().attempt());
  return message;
}

}  // namespace

EventBatch::EventBatch(net::Loop& loop, net::Link& link) : link_(link), linger_(loop, [this] { send(); }) {}

void EventBatch::started(const Order& order, std::int64_t time) {
  identify(*add(order).mutable_started(), order).set_started(time);
  grown(event_bytes);
}

void EventBatch::wrote(const Order& order, bool is_stderr, std::uint64_t position, std::string_view data) {
  pb::Report::Event* event = latest(order);
  if (event == nullptr || !event->has_output() || event->output().is_stderr() != is_stderr) {
    event = &add(order);
    pb::Output& output = identify(*event->mutable_output(), order);
    output.set_is_stderr(is_stderr);
    output.set_position(position);
  }
  event->mutable_output()->mutable_data()->append(data);
  grown(data.size());
}

void EventBatch::ended(const Order& order, pb::Result result) {
  // An end implies the start, so a short task costs one event.
  pb::Report::Event* event = latest(order);
  if (event == nullptr || !event->has_started()) event = &add(order);
  *event->mutable_ended() = std::move(identify(result, order));
  ++ended_;
  grown(event_bytes + event->ended().ByteSizeLong());
}

void EventBatch::returned(const Order& order) {
  identify(*add(order).mutable_returned(), order);
  grown(event_bytes);
}

void EventBatch::send_if_running_low(std::size_t queued) {
  if (ended_ >= queued) send();
}

void EventBatch::send() {
  if (batch_.events().empty()) return;
  link_.send(batch_);
  batch_.Clear();
  latest_.clear();
  bytes_ = ended_ = 0;
  linger_.cancel();
}

bool EventBatch::congested() const { return held_ || link_.unsent() > most_unsent_bytes; }

pb::Report::Event& EventBatch::add(const Order& order) {
  latest_[order.ticket] = batch_.events_size();
  batch_.add_tickets(order.ticket);
  pb::Report::Event& event = *batch_.add_events();
  event.set_job(order.assignment.attempt().job());
  return event;
}

pb::Report::Event* EventBatch::latest(const Order& order) {
  const auto found = latest_.find(order.ticket);
  return found == latest_.end() ? nullptr : batch_.mutable_events(found->second);
}

void EventBatch::grown(std::size_t bytes) {
  bytes_ += bytes;
  if (bytes_ >= batch_bytes) {
    send();
  } else if (!linger_.pending()) {
    linger_.after(linger);
  }
}

}  // namespace taskbag::worker
