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

}  // namespace

QueueService::QueueService(Context& context)
    : context_(context),
      outcomes_(context),
      borrowers_(context, [this](ClientId borrower) { lapse(borrower); }),
      tallies_(context),
      balance_(context.loop, [this] { revoke(); }) {}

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
  tallies_.use(put.queue()).put += static_cast<std::uint64_t>(put.payloads().sizes_size());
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

void QueueService::borrow(ClientId client, const pb::Borrow& borrow) {
  check_name("queue", borrow.queue());
  const ClientId borrower{borrow.borrower()};
  const bag::Holder* holder = context_.bag().holder(borrower);
  if (borrower == ClientId{} || (holder != nullptr && !holds_from(borrower, borrow.queue()))) {
    throw Error(ErrorCode::bad_input, "A borrower needs an id of its own.");
  }
  stop_waiting(borrower);
  if (borrow.count() == 0) return;
  check_lease(Duration(borrow.lease()));
  if (holder != nullptr) {  // Its delivery was lost with a connection.
    borrowers_.lend(borrower, Duration(borrow.lease()));
    const bag::Queue::Held& held = context_.bag().queue(borrow.queue())->held_by(borrower);
    return send_tasks(client, borrower, borrow.queue(), held.ids.ranges(), held.bytes);
  }
  borrowers_.start_waiting(borrower, {client, borrow.queue(), Duration(borrow.lease())});
  dispatch_.add_once(borrow.queue(), borrower, borrow.count());
  assign(borrow.queue());  // At once, since one that does not want to wait stops with its next request.
}

bool QueueService::holds_from(ClientId borrower, const std::string& queue) const {
  return borrowers_.is_holding(borrower) && context_.bag().holder(borrower)->queues.contains(queue);
}

void QueueService::stop_waiting(ClientId borrower) {
  dispatch_.withdraw(borrower);
  borrowers_.stop_waiting(borrower);
}

std::uint64_t QueueService::settle(ClientId client, pb::Settle settle) {
  if (settle.borrower() == 0) return settle_for(client, std::move(settle));
  const ClientId borrower{settle.borrower()};
  const Duration extension(settle.extend());
  if (extension != Duration()) check_lease(extension);
  // So a borrower's id reaches neither a consumer's tasks nor the clock of a borrower from another queue.
  if (!holds_from(borrower, settle.queue())) return 1;
  const std::vector<bag::Span> kept = bag::spans_in(settle.started());
  if (!kept.empty() && context_.bag().queue(settle.queue())->current(borrower, kept).empty()) return 1;
  settle.clear_started();
  const std::uint64_t outdated = settle_for(borrower, std::move(settle));
  if (extension != Duration()) borrowers_.lend(borrower, extension);
  borrowers_.leave_if_idle(borrower);
  return outdated;
}

std::uint64_t QueueService::settle_for(ClientId holder, pb::Settle settle) {
  for (const pb::Put& put : settle.puts()) check(put);
  check_answers(settle);
  static const bag::Queue empty;
  const bag::Queue* found = context_.bag().queue(settle.queue());
  const bag::Queue& queue = found != nullptr ? *found : empty;
  std::uint64_t outdated = 0;
  bag::IdSet settled;
  const auto take_current = [&](const bag::Numbers& numbers) {
    const std::vector<bag::Span> spans = bag::spans_in(numbers);
    bag::IdSet ids = queue.current(holder, spans);
    ids.remove(settled);
    settled.add(ids);
    for (const bag::Span& span : spans) outdated += span.ids.size();
    outdated -= ids.size();
    return ids;
  };

  pb::Record record = settlement(settle.queue(), holder);
  pb::Record::QueueSettle& decided = *record.mutable_queue_settle();
  bag::append(*decided.mutable_started(), queue.current(holder, bag::spans_in(settle.started())));
  const bag::IdSet done = take_current(settle.done());
  bag::append(*decided.mutable_done(), done);
  bag::append(*decided.mutable_returned(), take_current(settle.returned()));
  for (const bag::Range range : take_current(settle.failed()).ranges()) {
    queue.tasks().read(range, [&](QueueTaskId id, const bag::QueueTask& task, std::string_view) {
      add_setback(decided, id, task, false, context_.ledger.now());
    });
  }
  decided.set_error(settle.error().substr(0, limits::tail_bytes));
  if (outdated > 0 && !settle.puts().empty()) return outdated;
  add_answers(decided, settle);
  if (!done.empty()) tallies_.use(settle.queue()).finished += done.size();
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
  for (const ClientId borrower : borrowers_.waiting_through(client)) stop_waiting(borrower);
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
        if (task.started || is_borrower(holder)) {
          add_setback(decided, id, task, true, context_.ledger.now());
        } else {
          bag::append(*decided.mutable_lapsed(), bag::Range::of(id));
        }
      });
    }
    decided.set_error(is_borrower(holder)
                          ? "Its lease ran out."
                          : fmt::format("Its worker {} was lost while running it.", holder.profile.name()));
    context_.ledger.record(std::move(record));
  }
}

void QueueService::deliver(const Ledger::Changes& changes) {
  outcomes_.notify(changes);
  std::set<std::string> queues = std::exchange(stirred_, {});
  queues.insert(changes.queues.begin(), changes.queues.end());
  for (const std::string& name : queues) {
    answer_peeks(name);
    assign(name);
  }
}

void QueueService::assign(const std::string& name) {
  std::vector<ClientId> served;
  dispatch_.assign(context_.bag(), name, [&](pb::Record::QueueLease lease) {
    if (const ClientId holder{lease.holder()}; borrowers_.wait_of(holder) != nullptr) served.push_back(holder);
    grant(std::move(lease));
  });
  for (const ClientId borrower : served) stop_waiting(borrower);
  if (!dispatch_.is_shared(name)) return;
  to_balance_.insert(name);
  balance_.within(balance_delay);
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
  const ClientId holder{lease.holder()};
  const std::string name = lease.queue();
  const std::vector<bag::Range> ranges = bag::ranges_in(lease.ranges());
  const Borrowers::Wait* wait = borrowers_.wait_of(holder);
  if (wait != nullptr) borrowers_.lend(holder, wait->lease);
  pb::Record record;
  *record.mutable_queue_lease() = std::move(lease);
  const bag::Queue& queue = *context_.bag().queue(name);
  const std::uint64_t bytes_before = queue.held_by(holder).bytes;
  context_.ledger.record(std::move(record));
  send_tasks(wait != nullptr ? wait->client : holder, holder, name, ranges, queue.held_by(holder).bytes - bytes_before);
}

void QueueService::send_tasks(ClientId client, ClientId holder, const std::string& name,
                              const std::vector<bag::Range>& ranges, std::uint64_t bytes) {
  pb::Reply reply;
  pb::Delivery& delivery = *reply.mutable_delivery();
  delivery.set_queue(name);
  if (holder != client) delivery.set_borrower(number(holder));
  delivery.mutable_payloads()->mutable_data()->reserve(bytes);
  const bag::QueuePages& tasks = context_.bag().queue(name)->tasks();
  for (const bag::Range range : ranges) {
    tasks.read(range, [&](QueueTaskId id, const bag::QueueTask& task, std::string_view payload) {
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
