#include "rabbit/fetcher.h"

#include "client/patience.h"

namespace taskbag::rabbit {

namespace {

// A wait that has no time left still gives the broker this long to say what is there.
constexpr Duration shortest_look = std::chrono::seconds(2);

}  // namespace

Fetcher::Fetcher(Connection& connection, Duration patience, std::function<void(const Place&, Held&&)> on_spare)
    : connection_(connection),
      patience_(patience),
      on_spare_(std::move(on_spare)),
      declarer_(connection),
      channel_(connection, {.on_open = [this] { changed_.notify_all(); },
                            .on_closed =
                                [this](const Closure&) {
                                  while (!consuming_.empty()) lose(consuming_.begin()->first);
                                  declared_.clear();
                                },
                            .on_delivery = [this](Delivery&& delivery) { receive(std::move(delivery)); },
                            .on_cancel = [this](std::string_view consumer) { lose(consumer); }}) {}

std::optional<Held> Fetcher::fetch(std::unique_lock<std::mutex>& lock, const Place& place, Duration deadline) {
  const Duration last_look = std::max(deadline, os::uptime() + shortest_look);
  do {
    await_channel(lock, last_look);
    const auto attempt = std::make_shared<Attempt>(Attempt{place});
    const bool waits = os::uptime() < deadline;
    if (declared_.contains(place.name())) {
      get(attempt, waits);
    } else {
      declarer_.declare(
          place.shapes(), [this, attempt, waits](const auto&) { get(attempt, waits); }, on_failure(attempt));
    }
    connection_.flush();
    client::wait_for(changed_, lock, last_look - os::uptime(),
                     [&] { return attempt->is_over || !attempt->is_looking; });
    client::wait_for(changed_, lock, deadline - os::uptime(), [&] { return attempt->is_over; });
    attempt->is_abandoned = true;
    stop_consuming(*attempt);
    if (attempt->held) return std::move(attempt->held);
    const auto& closure = attempt->closure;
    if (closure && (closure->error.code() == ErrorCode::denied || closure->error.code() == ErrorCode::bad_input)) {
      throw Error(closure->error);
    }
    if (!attempt->is_over) break;  // Else the queue or the channel went away under it.
  } while (os::uptime() < last_look);
  return std::nullopt;
}

void Fetcher::remove(std::unique_lock<std::mutex>& lock, const Place& place) {
  await_channel(lock, forever);
  const auto attempt = std::make_shared<Attempt>();
  const auto on_removed = [this, attempt](const Method&) {
    attempt->is_over = true;
    changed_.notify_all();
  };
  declarer_.remove(place.name(), on_removed, on_failure(attempt));
  connection_.flush();
  changed_.wait(lock, [&] { return attempt->is_over; });
  if (attempt->closure) throw Error(attempt->closure->error);
}

void Fetcher::get(const Shared& attempt, bool waits) {
  if (attempt->is_abandoned) return;
  if (attempt->place.kind == Place::Kind::ready) declared_.insert(attempt->place.name());
  const auto on_reply = [this, attempt, waits](const Method&) {
    attempt->is_looking = false;
    if (auto delivery = std::exchange(got_, std::nullopt)) {
      deliver(attempt, std::move(*delivery));
    } else if (waits && !attempt->is_abandoned) {
      consume(attempt);
    }
    changed_.notify_all();
  };
  channel_.get(attempt->place.name(), on_reply, on_failure(attempt));
}

void Fetcher::consume(const Shared& attempt) {
  attempt->consumer = std::to_string(++consumers_);
  consuming_.emplace(attempt->consumer, attempt);
  channel_.consume(attempt->place.name(), attempt->consumer, 1, {}, {}, on_failure(attempt));
}

void Fetcher::stop_consuming(Attempt& attempt) {
  const std::string consumer = std::exchange(attempt.consumer, {});
  if (!consuming_.contains(consumer)) return;
  channel_.cancel(consumer, [this, consumer](const Method&) { consuming_.erase(consumer); });
  connection_.flush();
}

void Fetcher::deliver(const Shared& attempt, Delivery&& delivery) {
  Held held{std::move(delivery), attempt->place.queue, os::uptime()};
  stop_consuming(*attempt);
  if (attempt->is_abandoned || attempt->is_over) return on_spare_(attempt->place, std::move(held));
  attempt->held = std::move(held);
  attempt->is_over = true;
  changed_.notify_all();
}

void Fetcher::receive(Delivery&& delivery) {
  if (delivery.consumer.empty()) {
    got_ = std::move(delivery);
  } else if (const auto found = consuming_.find(delivery.consumer); found != consuming_.end()) {
    deliver(found->second, std::move(delivery));
  } else {
    channel_.requeue(delivery);
  }
}

void Fetcher::lose(std::string_view consumer) {
  const auto found = consuming_.find(consumer);
  if (found == consuming_.end()) return;
  found->second->is_over = true;
  declared_.erase(found->second->place.name());
  consuming_.erase(found);
  changed_.notify_all();
}

Channel::OnClosed Fetcher::on_failure(const Shared& attempt) {
  return [this, attempt](const Closure& closure) {
    attempt->closure = closure;
    attempt->is_over = true;
    changed_.notify_all();
  };
}

void Fetcher::await_channel(std::unique_lock<std::mutex>& lock, Duration deadline) {
  const Duration time = std::min(std::max(patience_, shortest_look), deadline - os::uptime());
  if (client::wait_for(changed_, lock, time, [&] { return channel_.is_open(); })) return;
  throw connection_.obstacle().value_or(Error(ErrorCode::unreachable, connection_.url().name() + " does not answer."));
}

}  // namespace taskbag::rabbit
