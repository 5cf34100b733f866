#include "rabbit/settler.h"

#include <fmt/core.h>

#include <algorithm>

#include "bag/backoff.h"
#include "client/patience.h"
#include "taskbag/limits.h"

namespace taskbag::rabbit {

using namespace std::chrono_literals;

struct Settler::Settlement {
  Held task;
  OnSettled on_settled;
  TaskNote note = note_in(task.delivery);
  std::size_t unconfirmed = 1;  // One more than there are, until all have been sent.
  bool is_finishing = false;
  std::optional<Error> refusal;  // Of the results.
  std::optional<Error> failure;  // Of the last step.
};

bool Settler::admits(Held& task) {
  const TaskNote note = note_in(task.delivery);
  const Time now = os::now();
  std::string cause_of_death;
  if (std::string trouble = format_trouble(task.delivery); !trouble.empty()) {
    cause_of_death = std::move(trouble);
  } else if (note.options.expires_at && *note.options.expires_at <= now) {
    cause_of_death = "It expired before it could start.";
  } else if (note.losses >= limits::losses && task.arrival >= next_blame_) {
    // Those that were only prefetched behind it have come back as often, and follow at once. They start afresh.
    next_blame_ = task.arrival + 1s;
    cause_of_death =
        fmt::format("Its worker died, or took longer than RabbitMQ's consumer_timeout, {} times.", note.losses);
  } else if (note.losses < limits::losses && note.options.start_at <= now) {
    return true;
  }
  if (cause_of_death.empty()) {
    give_back(std::move(task));
  } else if (const Shared settlement = begin(std::move(task), {})) {
    bury(settlement, cause_of_death);
    advance(settlement);
  }
  return false;
}

void Settler::finish(Held&& task, const Results& results, OnSettled on_settled) {
  const Shared settlement = begin(std::move(task), std::move(on_settled));
  if (!settlement) return;
  settlement->is_finishing = true;
  try {
    for (const Results::Entry& entry : results.entries()) check_put(entry.queue, entry.options);
    for (const auto& [queue, payload, options] : results.entries()) {
      publisher_.put(queue, payload, options, awaiting(settlement));
    }
    if (const auto& answer = results.answer()) {
      publisher_.send(ending_parcel(settlement->task.queue, {settlement->note.id, Stage::answered, *answer}),
                      awaiting(settlement));
    }
  } catch (const Error& error) {
    settlement->failure = error;
  }
  advance(settlement);
}

void Settler::fail(Held&& task, std::string_view reason, OnSettled on_settled) {
  const Shared settlement = begin(std::move(task), std::move(on_settled));
  if (!settlement) return;
  retry(settlement, reason);
  advance(settlement);
}

void Settler::give_back(Held&& task) {
  const Shared settlement = begin(std::move(task), {});
  if (!settlement) return;
  Held& held = settlement->task;
  publisher_.send(task_parcel(held.queue, settlement->note, std::move(held.delivery.body), os::now()),
                  awaiting(settlement));
  advance(settlement);
}

void Settler::drain(std::unique_lock<std::mutex>& lock) {
  for (std::uint64_t seen = UINT64_MAX; std::exchange(seen, concluded_) != concluded_;) {
    if (client::wait_for(drained_, lock, 2s, [&] { return concluded_ == begun_ || !channel_.is_open(); })) return;
  }
}

// Null if the lease is lost: the task is someone else's then, and nothing follows from this attempt.
Settler::Shared Settler::begin(Held&& task, OnSettled on_settled) {
  ++begun_;
  auto settlement = std::make_shared<Settlement>(Settlement{std::move(task), std::move(on_settled)});
  if (channel_.holds(settlement->task.delivery)) return settlement;
  const Error error = lost_lease();
  conclude(*settlement, &error);
  return nullptr;
}

Publisher::OnConfirm Settler::awaiting(const Shared& settlement) {
  ++settlement->unconfirmed;
  return [this, settlement](const Error* error) {
    if (error != nullptr) settlement->failure = *error;
    advance(settlement);
  };
}

void Settler::retry(const Shared& settlement, std::string_view reason) {
  TaskNote note = settlement->note;
  if (note.failures >= note.options.retries) return bury(settlement, reason);
  const Time now = os::now();
  note.options.start_at = now + bag::backoff(note.failures++);
  Held& task = settlement->task;
  publisher_.send(task_parcel(task.queue, note, std::move(task.delivery.body), now), awaiting(settlement));
}

void Settler::bury(const Shared& settlement, std::string_view reason) {
  Held& task = settlement->task;
  const TaskNote& note = settlement->note;
  Parcel dead = dead_parcel(task.queue, note, std::move(task.delivery.body), reason);
  // What cannot be understood is kept whole.
  if (!format_trouble(task.delivery).empty()) {
    std::ranges::copy(task.delivery.properties.headers, std::back_inserter(dead.properties.headers));
  }
  publisher_.send(std::move(dead), awaiting(settlement));
  publisher_.send(ending_parcel(task.queue, {note.id, Stage::dead, std::string(reason)}), awaiting(settlement));
}

void Settler::advance(const Shared& settlement) {
  if (--settlement->unconfirmed > 0) return;
  const Delivery& delivery = settlement->task.delivery;
  if (!channel_.holds(delivery)) {
    const Error error = lost_lease();
    conclude(*settlement, &error);
  } else if (!settlement->failure) {
    channel_.ack(delivery);
    acknowledged_.push_back(settlement);
    send_acks();
  } else if (std::exchange(settlement->is_finishing, false)) {
    settlement->refusal = std::exchange(settlement->failure, std::nullopt);
    retry(settlement, settlement->refusal->what());
  } else {
    channel_.requeue(delivery);
    connection_.flush_soon();
    conclude(*settlement, &*settlement->failure);
  }
}

// An acknowledgement gets no reply, so a question follows it. Those that gather meanwhile share the next.
void Settler::send_acks() {
  if (acknowledged_.empty() || std::exchange(is_asking_, true)) return;
  channel_.send_acks();
  const auto batch = std::make_shared<std::vector<Shared>>(std::exchange(acknowledged_, {}));
  const auto on_reply = [this, batch](const Method&) {
    is_asking_ = false;
    for (const Shared& each : *batch) conclude(*each, each->refusal ? &*each->refusal : nullptr);
    send_acks();
  };
  const auto on_closed = [this, batch](const Closure&) {
    is_asking_ = false;
    const Error error = lost_lease();
    for (const Shared& each : *batch) conclude(*each, &error);
    for (const Shared& each : std::exchange(acknowledged_, {})) conclude(*each, &error);
  };
  channel_.ask(AMQP_BASIC_QOS_METHOD, amqp_basic_qos_t{.prefetch_count = 1}, on_reply, on_closed);
  connection_.flush();
}

void Settler::conclude(const Settlement& settlement, const Error* error) {
  if (settlement.on_settled) settlement.on_settled(error);
  if (++concluded_ == begun_) drained_.notify_all();
}

Error Settler::lost_lease() const {
  const std::string cause = channel_.closure() ? channel_.closure()->error.what() : "";
  return {ErrorCode::expired, "A task's lease was lost, so the queue gives it out again. " + cause};
}

}  // namespace taskbag::rabbit
