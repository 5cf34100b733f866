#include "server/queue_service.h"

#include <fmt/core.h>

#include <algorithm>

#include "bag/strings.h"
#include "dispatch/retries.h"
#include "os/text.h"

namespace taskbag::server {

namespace {

// Quick consumers are idle for moments all the time. Tasks are moved only if one still is after this long.
constexpr Duration balance_delay = std::chrono::milliseconds(50);
constexpr int queues_per_page = 10'000;
constexpr int dead_tasks_shown = 20;
constexpr std::size_t excerpt_bytes = 200;

pb::Record settlement(const std::string& queue, ClientId holder) {
  pb::Record record;
  record.mutable_queue_settle()->set_queue(queue);
  record.mutable_queue_settle()->set_holder(number(holder));
  return record;
}

void add_setback(pb::Record::QueueSettle& settle, QueueTaskId id, const bag::QueueTask& task, bool lost, Time now) {
  auto& setback = *settle.add_setbacks();
  setback.set_id(id);
  setback.set_lost(lost);
  setback.set_retry_at(dispatch::retry_time(task, lost, now));
}

// A bag that is full takes answers all the same: refusing them would lose work, and keep it full.
void check_answers(const pb::Settle& settle) {
  const pb::Strings& answers = settle.answers();
  if (!bag::well_formed(answers) || answers.sizes_size() != settle.answered_size()) {
    throw Error(ErrorCode::bad_input, "A list of answers is malformed: its sizes do not add up.");
  }
  if (std::ranges::any_of(answers.sizes(), [](std::uint32_t size) { return size > limits::payload_bytes; })) {
    throw Error(ErrorCode::bad_input,
                fmt::format("An answer can have at most {}.", os::format_size(limits::payload_bytes)));
  }
}

// Only a task that is finished in this step gets an answer, and only one.
void add_answers(pb::Record::QueueSettle& decided, const pb::Settle& settle) {
  if (settle.answered().empty()) return;
  bag::IdSet unanswered = bag::ids_in(decided.done());
  bag::StringReader answers(settle.answers());
  for (const QueueTaskId id : settle.answered()) {
    const std::string_view answer = answers.next();
    if (!unanswered.contains(id)) continue;
    unanswered.remove(bag::Range::of(id));
    decided.add_answered(id);
    bag::append(*decided.mutable_answers(), answer);
  }
}

void describe(const std::string& name, const bag::Queue& queue, pb::Queues::Queue& row) {
  row.set_name(name);
  row.set_ready(queue.ready_count());
  row.set_delayed(queue.delayed_count());
  row.set_running(queue.held_count());
  row.set_dead(queue.dead().size());
  row.set_answers(queue.answers().size());
  row.set_bytes(queue.tasks().payload_bytes());
}

}  // namespace

QueueService::QueueService(Context& context)
    : context_(context), outcomes_(context), balance_(context.loop, [this] { revoke(); }) {}

void QueueService::check(const pb::Put& put) const {
  check_name("queue", put.queue());
  if (!bag::well_formed(put.payloads()))
    throw Error(ErrorCode::bad_input, "A put is malformed: its sizes do not add up.");
  if (std::ranges::any_of(put.payloads().sizes(), [](std::uint32_t size) { return size > limits::payload_bytes; })) {
    throw Error(ErrorCode::bad_input,
                fmt::format("A task can have at most {}.", os::format_size(limits::payload_bytes)));
  }
  if (put.retries() > limits::retries) {
    throw Error(ErrorCode::bad_input, fmt::format("A task can have at most {} retries.", limits::retries));
  }
  context_.check_room(put.payloads().data().size());
}

void QueueService::store(pb::Put put) {
  pb::Record record;
  *record.mutable_put() = std::move(put);
  context_.ledger.record(std::move(record));
}

std::uint64_t QueueService::put(pb::Put put) {
  check(put);
  const std::string name = put.queue();
  const auto count = static_cast<std::uint64_t>(put.payloads().sizes_size());
  if (count == 0) return 0;
  store(std::move(put));
  return context_.bag().queue(name)->next_id() - count;
}

void QueueService::consume(ClientId client, const pb::Consume& consume) {
  check_name("queue", consume.queue());
  if (consume.stop()) {
    dispatch_.withdraw(consume.queue(), client);
  } else {
    dispatch_.add_credit(consume.queue(), client, consume.credit(), consume.threads());
    stirred_.insert(consume.queue());
  }
}

std::uint64_t QueueService::settle(ClientId client, pb::Settle settle) {
  for (const pb::Put& put : settle.puts()) check(put);
  check_answers(settle);
  static const bag::Queue empty;
  const bag::Queue* found = context_.bag().queue(settle.queue());
  const bag::Queue& queue = found != nullptr ? *found : empty;
  std::uint64_t outdated = 0;
  bag::IdSet settled;
  const auto take_current = [&](const bag::Numbers& numbers) {
    const std::vector<bag::Span> spans = bag::spans_in(numbers);
    bag::IdSet ids = queue.current(client, spans);
    ids.remove(settled);
    settled.add(ids);
    for (const bag::Span& span : spans) outdated += span.ids.size();
    outdated -= ids.size();
    return ids;
  };

  pb::Record record = settlement(settle.queue(), client);
  pb::Record::QueueSettle& decided = *record.mutable_queue_settle();
  bag::append(*decided.mutable_started(), queue.current(client, bag::spans_in(settle.started())));
  bag::append(*decided.mutable_done(), take_current(settle.done()));
  bag::append(*decided.mutable_returned(), take_current(settle.returned()));
  for (const bag::Range range : take_current(settle.failed()).ranges()) {
    queue.tasks().read(range, [&](QueueTaskId id, const bag::QueueTask& task, std::string_view) {
      add_setback(decided, id, task, false, context_.ledger.now());
    });
  }
  decided.set_error(settle.error().substr(0, limits::tail_bytes));
  if (outdated > 0 && !settle.puts().empty()) return outdated;
  add_answers(decided, settle);
  outcomes_.note_done(settle.queue(), decided.done());
  if (!settled.empty() || !decided.started().empty()) context_.ledger.record(std::move(record));
  for (pb::Put& put : *settle.mutable_puts()) store(std::move(put));
  return outdated;
}

void QueueService::peek(ClientId client, const std::string& queue) {
  check_name("queue", queue);
  peeks_.emplace(queue, client);
  answer_peeks(queue);
}

pb::Queues QueueService::list(const pb::ListQueues& request) const {
  pb::Queues page;
  if (request.queue().empty()) {
    const auto& queues = context_.bag().queues();
    auto entry = queues.upper_bound(request.after());
    for (; entry != queues.end() && page.queues_size() < queues_per_page; ++entry) {
      describe(entry->first, entry->second, *page.add_queues());
    }
    page.set_more(entry != queues.end());
    return page;
  }
  pb::Queues::Queue& row = *page.add_queues();
  row.set_name(request.queue());
  const bag::Queue* queue = context_.bag().queue(request.queue());
  if (queue == nullptr) return page;
  describe(request.queue(), *queue, row);
  for (const auto& [id, error] : queue->dead()) {
    if (row.dead_tasks_size() == dead_tasks_shown) break;
    pb::Queues::Dead& dead = *row.add_dead_tasks();
    dead.set_id(id);
    dead.set_error(error);
    queue->tasks().read(bag::Range::of(id), [&](QueueTaskId, const bag::QueueTask& task, std::string_view payload) {
      dead.set_attempts(task.attempt);
      dead.set_payload(std::string(payload.substr(0, excerpt_bytes)));
    });
  }
  return page;
}

std::uint64_t QueueService::purge(const pb::Purge& purge) {
  const bag::Queue* queue = context_.bag().queue(purge.queue());
  if (queue == nullptr) return 0;
  const std::uint64_t count =
      purge.only_dead() ? queue->dead().size() : queue->tasks().size() - queue->held_count() + queue->answers().size();
  pb::Record record;
  record.mutable_purge()->set_queue(purge.queue());
  record.mutable_purge()->set_only_dead(purge.only_dead());
  context_.ledger.record(std::move(record));
  outcomes_.note_cleared(purge.queue());
  return count;
}

std::uint64_t QueueService::requeue(const std::string& name) {
  const bag::Queue* queue = context_.bag().queue(name);
  if (queue == nullptr) return 0;
  const std::uint64_t count = queue->dead().size();
  pb::Record record;
  record.set_requeue(name);
  context_.ledger.record(std::move(record));
  outcomes_.note_cleared(name);
  return count;
}

void QueueService::reconcile(ClientId client, const pb::Leases& listed, pb::Leases& outdated) {
  std::map<std::string, bag::IdSet> kept;
  for (const pb::QueueLeases& leases : listed.queues()) {
    const bag::Queue* queue = context_.bag().queue(leases.queue());
    pb::QueueLeases& lost = *outdated.add_queues();
    lost.set_queue(leases.queue());
    for (const bag::Span& span : bag::spans_in(leases.spans())) {
      const bag::IdSet current = queue != nullptr ? queue->current(client, {span}) : bag::IdSet();
      kept[leases.queue()].add(current);
      bag::IdSet gone;
      gone.add(span.ids);
      gone.remove(current);
      for (const bag::Range range : gone.ranges()) bag::append(*lost.mutable_spans(), bag::Span{range, span.attempt});
    }
  }
  for (const std::string& name : std::set(context_.bag().holder(client)->queues)) {
    bag::IdSet unlisted = context_.bag().queue(name)->held_by(client).ids;
    unlisted.remove(kept[name]);
    if (unlisted.empty()) continue;
    pb::Record record = settlement(name, client);
    bag::append(*record.mutable_queue_settle()->mutable_returned(), unlisted);
    context_.ledger.record(std::move(record));
  }
}

void QueueService::disconnect(ClientId client) {
  dispatch_.withdraw(client);
  outcomes_.disconnect(client);
  std::erase_if(peeks_, [&](const auto& peek) { return peek.second == client; });
}

void QueueService::lapse(ClientId client) {
  dispatch_.withdraw(client);
  const bag::Holder& holder = *context_.bag().holder(client);
  for (const std::string& name : std::set(holder.queues)) {
    const bag::Queue& queue = *context_.bag().queue(name);
    pb::Record record = settlement(name, client);
    pb::Record::QueueSettle& decided = *record.mutable_queue_settle();
    for (const bag::Range range : queue.held_by(client).ids.ranges()) {
      queue.tasks().read(range, [&](QueueTaskId id, const bag::QueueTask& task, std::string_view) {
        if (task.started) {
          add_setback(decided, id, task, true, context_.ledger.now());
        } else {
          bag::append(*decided.mutable_lapsed(), bag::Range::of(id));
        }
      });
    }
    decided.set_error(fmt::format("Its worker {} was lost while running it.", holder.profile.name()));
    context_.ledger.record(std::move(record));
  }
}

void QueueService::deliver(const Ledger::Changes& changes) {
  outcomes_.notify(changes);
  std::set<std::string> queues = std::exchange(stirred_, {});
  queues.insert(changes.queues.begin(), changes.queues.end());
  for (const std::string& name : queues) {
    answer_peeks(name);
    dispatch_.assign(context_.bag(), name, [this](pb::Record::QueueLease lease) { grant(std::move(lease)); });
    if (!dispatch_.is_shared(name)) continue;
    to_balance_.insert(name);
    balance_.within(balance_delay);
  }
}

void QueueService::answer_peeks(const std::string& name) {
  auto peek = peeks_.lower_bound({name, ClientId{}});
  const auto is_waiting = [&] { return peek != peeks_.end() && peek->first == name; };
  const bag::Queue* queue = is_waiting() ? context_.bag().queue(name) : nullptr;
  if (queue == nullptr || !queue->has_ready()) return;
  pb::Reply reply;
  reply.mutable_peeked()->set_queue(name);
  queue->tasks().read(queue->next(1, 1).front(), [&](QueueTaskId, const bag::QueueTask&, std::string_view payload) {
    bag::append(*reply.mutable_peeked()->mutable_payloads(), payload);
  });
  for (; is_waiting(); peek = peeks_.erase(peek)) context_.switchboard.send(peek->second, reply);
}

void QueueService::grant(pb::Record::QueueLease lease) {
  const ClientId client{lease.holder()};
  const bag::Queue& queue = *context_.bag().queue(lease.queue());
  const std::vector<bag::Range> ranges = bag::ranges_in(lease.ranges());
  const std::uint64_t bytes_before = queue.held_by(client).bytes;
  pb::Reply reply;
  pb::Delivery& delivery = *reply.mutable_delivery();
  delivery.set_queue(lease.queue());

  pb::Record record;
  *record.mutable_queue_lease() = std::move(lease);
  context_.ledger.record(std::move(record));

  delivery.mutable_payloads()->mutable_data()->reserve(queue.held_by(client).bytes - bytes_before);
  for (const bag::Range range : ranges) {
    queue.tasks().read(range, [&](QueueTaskId id, const bag::QueueTask& task, std::string_view payload) {
      bag::append(*delivery.mutable_spans(), bag::Span{bag::Range::of(id), task.attempt});
      bag::append(*delivery.mutable_payloads(), payload);
    });
  }
  context_.switchboard.send(client, reply);
}

void QueueService::revoke() {
  for (const std::string& name : std::exchange(to_balance_, {})) {
    pb::Reply reply;
    reply.set_revoke(name);
    for (const ClientId hoarder : dispatch_.hoarders(context_.bag(), name)) context_.switchboard.send(hoarder, reply);
  }
  context_.wake();
}

}  // namespace taskbag::server
