#include "server/core.h"

#include <fmt/core.h>

#include "net/access.h"
#include "os/text.h"
#include "server/demand.h"
#include "server/idempotency.h"
#include "server/webhooks.h"

namespace taskbag::server {

namespace {

using Request = pb::Request;

pb::Welcome welcome(const Options& options, journal::Epoch epoch) {
  pb::Welcome welcome;
  welcome.set_epoch(static_cast<std::uint64_t>(epoch));
  welcome.set_lease(options.lease.count());
  welcome.set_is_daemon(options.is_daemon);
  return welcome;
}

bool allows(pb::Scope scope, Request::KindCase kind) {
  switch (kind) {
    case Request::KIND_NOT_SET:
    case Request::kGoodbye:
      return true;
    case Request::kJoin:
    case Request::kOffer:
    case Request::kReport:
      return scope == pb::ADMIN || scope == pb::WORK;
    case Request::kSubscribe:
    case Request::kListWorkers:
    case Request::kPeek:
    case Request::kListQueues:
    case Request::kAwait:
    case Request::kListTasks:
    case Request::kListJobs:
    case Request::kWatch:
    case Request::kListResults:
    case Request::kReadLog:
      return scope == pb::ADMIN || scope == pb::READ;
    default:
      return scope == pb::ADMIN;
  }
}

}  // namespace

Core::Core(net::Loop& loop, const BagLock& lock, const Options& options, Doorway& doorway, Replica replica,
           std::unique_ptr<store::Archive> archive, std::function<void()> on_hand_over)
    : lock_(lock),
      epoch_(replica.position.epoch),
      on_hand_over_(std::move(on_hand_over)),
      alarm_(loop, [this] { turn(); }),
      ledger_(loop, std::move(replica), [this] { turn(); }),
      switchboard_(loop, doorway, ledger_, welcome(options, epoch_),
                   {.on_request = [this](const Caller& caller, Request& request) { return handle(caller, request); },
                    .on_gone = [this](ClientId client) { disconnect(client); },
                    .on_activity = [this] { wake(); },
                    .on_files = [this](const Caller& caller, auto link) { files_.admit(caller, std::move(link)); }}),
      context_{loop, lock.directory(), options, ledger_, switchboard_, [this] { wake(); }},
      logs_(options.logs != nullptr ? *options.logs : own_logs_.emplace(lock.directory())),
      archive_(std::move(archive)),
      bulletin_(context_),
      relay_(switchboard_),
      queues_(context_),
      workers_(context_, logs_),
      files_(context_, workers_),
      roster_(context_, workers_, queues_),
      shelf_(context_, logs_, *archive_),
      jobs_(context_, shelf_, workers_, roster_),
      reader_(context_, shelf_, logs_, workers_),
      backups_(context_, shelf_, logs_, *archive_),
      restores_(context_, roster_, logs_, *archive_) {
  wake();
}

bool Core::handle(const Caller& caller, Request& request) {
  // Writes to a deleted journal would succeed, and be acknowledged. One look serves all the requests of a turn.
  if (!request.has_calls() && !request.has_answers() && !std::exchange(has_looked_, true)) lock_.check_in_place();
  ledger_.tick();
  roster_.heard(caller.id);
  const bool is_new_work = request.has_put() || request.has_submit();
  pb::Reply reply;
  try {
    if (!allows(caller.scope, request.kind_case())) {
      throw Error(ErrorCode::denied, fmt::format("A {} key has no right to do that. Use the bag's access.json.",
                                                 net::scope_name(caller.scope)));
    }
    if (!route(caller, request, reply)) return false;
  } catch (const Error& error) {
    if (request.has_calls()) {
      relay_.refuse(caller.id, request.calls(), error.what());
    } else {
      reply = failure_reply(0, error);
    }
  }
  if (request.has_submit()) jobs_.unstage(caller.id);
  // These change how a worker stands without a record.
  if (request.has_join() || request.has_drain() || request.report().draining()) bulletin_.note({.workers = true});
  reply.set_id(request.id());
  if (reply.id() != 0 && !context_.options.node.empty()) ledger_.fence();
  if (reply.id() != 0 || reply.has_failure()) switchboard_.send(caller.id, reply, is_new_work);
  return true;
}

bool Core::route(const Caller& caller, Request& request, pb::Reply& reply) {
  switch (request.kind_case()) {
    case Request::KIND_NOT_SET:
      if (request.id() != 0) throw Error(ErrorCode::bad_input, "This server does not know that request. Upgrade it.");
      break;
    case Request::kHello:
      throw Error(ErrorCode::bad_input, "A frame is malformed: only the first may be a hello.");
    case Request::kGoodbye:
      say_goodbye(caller.id);
      break;
    case Request::kHandOver:
      if (!context_.options.is_daemon) on_hand_over_();
      break;

    case Request::kJoin:
      *reply.mutable_outdated() = roster_.join(caller, std::move(*request.mutable_join()));
      break;
    case Request::kOffer:
      roster_.check_joined(caller.id);
      workers_.offer(caller.id);
      break;
    case Request::kReport:
      return workers_.report(caller.id, *request.mutable_report());
    case Request::kListWorkers:
      *reply.mutable_workers() = roster_.list();
      break;
    case Request::kSubscribe:
      bulletin_.subscribe(caller.id);
      break;
    case Request::kDemand:
      *reply.mutable_demand() = demand_of(ledger_.bag(), workers_.dispatch().ranking());
      break;
    case Request::kDrain:
      workers_.drain(request.drain());
      break;

    case Request::kConsume:
      roster_.check_joined(caller.id);
      queues_.consume(caller.id, request.consume());
      break;
    case Request::kBorrow:
      queues_.borrow(caller.id, request.borrow());
      break;
    case Request::kPeek:
      queues_.peek(caller.id, request.peek());
      break;
    case Request::kListQueues:
      *reply.mutable_queues() = queues_.list(request.list_queues());
      break;
    case Request::kAwait:
      queues_.outcomes().await(caller.id, request.await());
      break;
    case Request::kListTasks:
      *reply.mutable_listed() = queues_.outcomes().list(request.list_tasks());
      break;

    case Request::kCalls:
      relay_.call(caller, request.calls());
      break;
    case Request::kAnswers:
      relay_.answer(caller.id, request.answers());
      break;
    case Request::kListen:
      relay_.listen(caller, request.listen());
      break;

    case Request::kStage:
      jobs_.stage(caller.id, std::move(*request.mutable_stage()));
      break;
    case Request::kListJobs:
      *reply.mutable_jobs() = reader_.list(request.list_jobs());
      break;
    case Request::kWatch:
      reader_.watch(caller.id, request.watch());
      break;
    case Request::kListResults:
      *reply.mutable_results() = reader_.results(request.list_results());
      break;
    case Request::kReadLog:
      *reply.mutable_log() = reader_.log(request.read_log());
      break;

    case Request::kListValues:
      *reply.mutable_values() = list_values(request.list_values());
      break;
    case Request::kGetValue:
      if (const bag::Value* value = ledger_.bag().value(request.get_value())) {
        reply.mutable_value()->set_version(value->version);
        reply.mutable_value()->set_value(value->value);
      }
      break;
    case Request::kFindKey:
      if (const auto answer = RequestKey(request, 0).answer(ledger_)) reply.set_number(*answer);
      break;
    case Request::kBackup:
      *reply.mutable_backup() = backups_.next(caller.id, request.backup());
      break;
    default:
      if (restores_.is_clearing()) return false;
      reply.set_number(write_once(caller, request));
  }
  return true;
}

// The receipt is in the same batch as the write, so either both are durable or neither is.
std::uint64_t Core::write_once(const Caller& caller, Request& request) {
  if (const auto answer = ledger_.bag().receipts().answer(caller.id, request.id())) return *answer;
  if (Duration(request.age()) > limits::receipt_lifetime) {
    throw Error(ErrorCode::expired,
                fmt::format("A request has expired: it was first sent more than {} ago, and it is no "
                            "longer known whether it took effect.",
                            os::format_duration(limits::receipt_lifetime)));
  }
  if (request.after() != 0 && request.after() >= request.answered() &&
      !ledger_.bag().receipts().answer(caller.id, request.after())) {
    throw Error(ErrorCode::conflict, "A write was refused, because the one before it was.");
  }
  const std::uint64_t records_before = ledger_.records();
  const bool has_key = !request.key().empty();
  const std::uint64_t answer = has_key ? write_by_key(caller, request) : write(caller, request);
  if ((ledger_.records() == records_before && !has_key) || request.id() == 0) return answer;
  pb::Record record;
  pb::Record::Receipt& receipt = *record.mutable_receipt();
  receipt.set_client(number(caller.id));
  receipt.set_request(request.id());
  receipt.set_answered(request.answered());
  receipt.set_answer(answer);
  ledger_.record(std::move(record));
  return answer;
}

std::uint64_t Core::write_by_key(const Caller& caller, Request& request) {
  if (request.has_restore()) throw Error(ErrorCode::bad_input, "A restore takes no key.");
  const RequestKey key(request, request.has_submit() && request.body() == 0 ? jobs_.hash_staged(caller.id) : 0);
  if (const auto answer = key.answer(ledger_)) return *answer;
  const std::uint64_t answer = write(caller, request);
  key.keep(ledger_, answer);
  return answer;
}

std::uint64_t Core::write(const Caller& caller, Request& request) {
  if (!request.has_restore()) restores_.check_idle();
  switch (request.kind_case()) {
    case Request::kRestore:
      restores_.receive(caller.id, request.restore());
      shelf_.consider();
      return 0;
    case Request::kPut:
      return queues_.put(std::move(*request.mutable_put()));
    case Request::kSettle:
      return queues_.settle(caller.id, std::move(*request.mutable_settle()));
    case Request::kDropAnswers:
      queues_.outcomes().drop_answers(request.drop_answers());
      return 0;
    case Request::kPurge:
      return queues_.purge(request.purge());
    case Request::kRequeue:
      return queues_.requeue(request.requeue());
    case Request::kSubmit:
      return jobs_.submit(caller, std::move(*request.mutable_submit()));
    case Request::kRetry:
      return jobs_.retry(caller, request.retry());
    case Request::kCancel:
      jobs_.cancel(request.cancel());
      return 0;
    case Request::kForget:
      jobs_.forget(JobId{request.forget()});
      return 0;
    default:
      return swap_value(request.swap_value());
  }
}

pb::Values Core::list_values(const std::string& prefix) const {
  pb::Values list;
  const auto& all = ledger_.bag().values();
  for (auto entry = all.lower_bound(prefix); entry != all.end() && entry->first.starts_with(prefix); ++entry) {
    list.add_keys(entry->first);
    pb::Value& value = *list.add_values();
    value.set_version(entry->second.version);
    value.set_value(entry->second.value);
  }
  return list;
}

std::uint64_t Core::swap_value(const pb::SwapValue& swap) {
  const auto version = [&] {
    const bag::Value* value = ledger_.bag().value(swap.key());
    return value != nullptr ? value->version : 0;
  };
  check_name("key", swap.key());
  if (swap.value().size() > limits::value_bytes) {
    throw Error(ErrorCode::bad_input,
                fmt::format("A value can have at most {}.", os::format_size(limits::value_bytes)));
  }
  if (swap.has_value()) context_.check_room(swap.value().size());
  if (version() != swap.version()) {
    throw Error(ErrorCode::conflict, fmt::format(R"(The key "{}" has changed since it was read.)", swap.key()));
  }
  pb::Record record;
  record.mutable_set_value()->set_key(swap.key());
  if (swap.has_value()) record.mutable_set_value()->set_value(swap.value());
  ledger_.record(std::move(record));
  bulletin_.note_values();
  return version();
}

void Core::say_goodbye(ClientId client) {
  roster_.dismiss(client);
  if (!ledger_.bag().receipts().knows(client)) return;
  pb::Record record;
  record.set_drop_receipts(number(client));
  ledger_.record(std::move(record));
}

void Core::disconnect(ClientId client) {
  roster_.disconnect(client);
  workers_.disconnect(client);
  queues_.disconnect(client);
  relay_.disconnect(client);
  bulletin_.disconnect(client);
  jobs_.unstage(client);
  reader_.disconnect(client);
  backups_.disconnect(client);
  restores_.disconnect(client);
}

void Core::wake() {
  if (std::exchange(*turn_is_due_, true)) return;
  context_.loop.post([this, due = std::weak_ptr(turn_is_due_)] {
    if (const auto is_due = due.lock(); is_due && std::exchange(*is_due, false)) turn();
  });
}

void Core::turn() {
  has_looked_ = false;
  relay_.flush();
  switchboard_.release();
  ledger_.tick();
  queue_webhooks(ledger_);
  const Ledger::Changes changes = ledger_.take_changes();
  bulletin_.note(changes);
  if (!changes.jobs.empty()) files_.review();
  queues_.deliver(changes);
  workers_.send_orders(changes);
  reader_.notify(changes, workers_.take_logged());
  for (const JobId job : changes.jobs) {
    if (ledger_.bag().ended_jobs().contains(job)) shelf_.consider();
  }
  bulletin_.note(ledger_.changes());  // No other turn need follow what this one has decided.
  ledger_.write();
  switchboard_.release();
  if (const auto timer = ledger_.bag().next_timer()) {
    // The alarm runs on another clock than the bag's timers, so it looks again now and then in case that was set.
    alarm_.within(std::min<Duration>(*timer - ledger_.now(), std::chrono::minutes(1)));
  }
}

void Core::close() {
  turn();
  reader_.flush();
  ledger_.finish_writing();
  switchboard_.release();
  if (!context_.options.node.empty()) return;  // A standby is waiting, and needs no tidy journal.
  shelf_.close();
  ledger_.close();
}

}  // namespace taskbag::server
