#include "rabbit/publisher.h"

#include <fmt/core.h>

#include "os/clock.h"
#include "os/hash.h"
#include "os/host.h"

namespace taskbag::rabbit {

namespace {

constexpr std::size_t pool_size = 4;
constexpr std::size_t most_remembered_queues = 10'000;

}  // namespace

Publisher::Lane::Lane(Publisher& publisher)
    : channel(publisher.connection_,
              {.on_open = [this, &publisher] { publisher.open(*this); },
               .on_closed = [this, &publisher](const Closure& closure) { publisher.recover(*this, closure); },
               // The queue was deleted. The message is confirmed next, although it is nowhere.
               .on_return =
                   [this, &publisher](Delivery&& message) {
                     publisher.declared_.erase(message.routing_key);
                     for (auto& [tag, pending] : unconfirmed) {
                       if (pending.parcel.properties.message_id != message.properties.message_id) continue;
                       pending.is_returned |= pending.parcel.place.name() == message.routing_key;
                     }
                   },
               .on_confirm = [this, &publisher](
                                 std::uint64_t tag, bool with_earlier,
                                 bool is_stored) { publisher.confirm(*this, tag, with_earlier, is_stored); }}) {}

// Nobody hands out ids, so each publisher counts up from a random one of 2^62.
Publisher::Publisher(net::Loop& loop, const Address& address)
    : patience_(address.patience),
      connection_(loop, address, "publisher", {.on_change = [this] { mind_patience(); }}),
      last_id_(os::random_id() >> 2U),
      give_up_(loop, [this] { give_up(); }) {
  while (lanes_.size() < pool_size) lanes_.emplace_back(*this);
}

QueueTaskId Publisher::put(std::string_view queue, std::string_view payload, const PutOptions& options,
                           OnConfirm on_confirm) {
  check_put(queue, options);
  send(task_parcel(queue, {++last_id_, options}, std::string(payload), os::now()), std::move(on_confirm));
  return last_id_;
}

void Publisher::send(Parcel parcel, OnConfirm on_confirm) {
  enqueue({std::move(parcel), std::move(on_confirm)});
  connection_.flush_soon();
}

Publisher::Lane& Publisher::lane_for(const std::string& name) { return lanes_[os::hash(name) % lanes_.size()]; }

void Publisher::enqueue(Pending&& pending) {
  const std::string name = pending.parcel.place.name();
  if (declared_.contains(name) && !waiting_.contains(name)) return publish(name, std::move(pending));
  waiting_[name].push_back(std::move(pending));
  declare(name);
  mind_patience();
}

void Publisher::publish(const std::string& name, Pending&& pending) {
  Lane& lane = lane_for(name);
  pending.is_returned = false;
  lane.channel.publish({name, pending.parcel.properties, pending.parcel.body, true});
  lane.unconfirmed.emplace_hint(lane.unconfirmed.end(), ++lane.published, std::move(pending));
}

void Publisher::declare(const std::string& name) {
  if (!lane_for(name).channel.is_open() || !declaring_.insert(name).second) return;
  const auto on_failure = [this, name](const Closure& closure) {
    declaring_.erase(name);
    if (closure.reply_code != 0) reject(name, closure.error);
  };
  declarer_.declare(
      waiting_.at(name).front().parcel.place.shapes(), [this, name](const auto&) { release(name); }, on_failure);
}

void Publisher::release(const std::string& name) {
  declaring_.erase(name);
  if (!lane_for(name).channel.is_open() || !waiting_.contains(name)) return;
  if (declared_.size() >= most_remembered_queues) declared_.clear();
  declared_.insert(name);
  const auto released = waiting_.extract(name);
  for (Pending& pending : released.mapped()) publish(name, std::move(pending));
}

void Publisher::reject(const std::string& name, const Error& error) {
  const auto rejected = waiting_.extract(name);
  if (!rejected) return;
  for (const Pending& pending : rejected.mapped()) pending.on_confirm(&error);
}

void Publisher::open(Lane& lane) {
  lane.published = 0;
  lane.channel.ask(AMQP_CONFIRM_SELECT_METHOD, amqp_confirm_select_t{});
  for (const auto& [name, messages] : waiting_) declare(name);
}

void Publisher::confirm(Lane& lane, std::uint64_t tag, bool with_earlier, bool is_stored) {
  for (;;) {
    const auto next = with_earlier ? lane.unconfirmed.begin() : lane.unconfirmed.find(tag);
    if (next == lane.unconfirmed.end() || next->first > tag) return;
    Pending pending = std::move(lane.unconfirmed.extract(next).mapped());
    if (pending.is_returned) {
      enqueue(std::move(pending));
    } else if (is_stored) {
      pending.on_confirm(nullptr);
    } else {
      const Error error(ErrorCode::full,
                        fmt::format("{} did not take a message for {}: the queue is full or down. Try again later.",
                                    connection_.url().name(), pending.parcel.place.name()));
      pending.on_confirm(&error);
    }
  }
}

// What made the broker close one channel would do so again, so those messages fail.
void Publisher::recover(Lane& lane, const Closure& closure) {
  declared_.clear();
  auto unconfirmed = std::exchange(lane.unconfirmed, {});
  if (closure.reply_code != 0) {
    for (const auto& [tag, pending] : unconfirmed) pending.on_confirm(&closure.error);
    return;
  }
  while (!unconfirmed.empty()) {
    const auto last = unconfirmed.extract(std::prev(unconfirmed.end()));
    const std::string name = last.mapped().parcel.place.name();
    waiting_[name].push_front(std::move(last.mapped()));
  }
}

void Publisher::mind_patience() {
  if (connection_.is_open()) {
    give_up_.cancel();
  } else if (!waiting_.empty()) {
    give_up_.within(patience_);
  }
}

void Publisher::give_up() {
  const Error error = *connection_.obstacle();
  for (const auto& [name, messages] : std::exchange(waiting_, {})) {
    for (const Pending& pending : messages) pending.on_confirm(&error);
  }
}

}  // namespace taskbag::rabbit
