#include "bag/bag.h"

#include "bag/invariant.h"
#include "taskbag/error.h"

namespace taskbag::bag {

namespace {

[[noreturn]] void refuse_unknown_kind() {
  throw Error(ErrorCode::system, "The journal was written by a newer taskbag. Upgrade this one.");
}

}  // namespace

template <class Change>
void Bag::change_job(JobId id, Change change) {
  Job& job = jobs_.at(id);
  unindex(job);
  change(job);
  index(job);
}

void Bag::index(const Job& job) {
  stored_bytes_ += job.stored_bytes();
  if (job.runnable(now_)) runnable_.insert(job.id());
  if (job.ended()) ended_.insert(job.id());
  if (const auto timer = job.next_timer(now_)) {
    job_timer_.emplace(job.id(), *timer);
    job_timers_.emplace(*timer, job.id());
  }
}

void Bag::unindex(const Job& job) {
  stored_bytes_ -= job.stored_bytes();
  runnable_.erase(job.id());
  ended_.erase(job.id());
  if (const auto timer = job_timer_.extract(job.id())) job_timers_.erase({timer.mapped(), job.id()});
}

template <class Change>
void Bag::change_queue(const std::string& name, Change change) {
  const auto [entry, is_new] = queues_.try_emplace(name, next_queue_id());
  Queue& queue = entry->second;
  if (!is_new) stored_bytes_ -= queue.stored_bytes();
  if (const auto timer = queue.next_timer()) queue_timers_.erase({*timer, name});
  change(queue);
  if (queue.is_empty()) {
    queues_.erase(entry);
    return;
  }
  stored_bytes_ += queue.stored_bytes();
  if (const auto timer = queue.next_timer()) queue_timers_.emplace(*timer, name);
}

void Bag::apply(pb::Record record) {
  switch (record.kind_case()) {
    case pb::Record::kTime:
      advance(from_micros(record.time()));
      break;
    case pb::Record::kJoined:
      join(record.joined());
      break;
    case pb::Record::kLeft:
      leave(ClientId{record.left()});
      break;
    case pb::Record::kReceipt:
      receipts_.add(record.receipt(), now_);
      break;
    case pb::Record::kDropReceipts:
      receipts_.drop(ClientId{record.drop_receipts()});
      break;
    case pb::Record::kKeyed:
      keys_.add({record.keyed().high(), record.keyed().low(), record.keyed().body(), record.keyed().answer(), now_});
      break;
    case pb::Record::kRestore:
      take_backup(std::move(*record.mutable_restore()));
      break;
    case pb::Record::kSetValue:
      set_value(record.set_value());
      break;

    case pb::Record::kPut:
      change_queue(record.put().queue(), [&](Queue& queue) {
        queue.put(record.put(), now_);
        queue.advance(now_);
      });
      tasks_put_ += static_cast<std::uint64_t>(record.put().payloads().sizes_size());
      break;
    case pb::Record::kQueueLease:
      change_queue(record.queue_lease().queue(), [&](Queue& queue) { queue.lease(record.queue_lease()); });
      note_queue_holder(record.queue_lease().queue(), ClientId{record.queue_lease().holder()});
      break;
    case pb::Record::kQueueSettle:
      change_queue(record.queue_settle().queue(), [&](Queue& queue) {
        queue.settle(record.queue_settle(), now_);
        queue.advance(now_);
      });
      note_queue_holder(record.queue_settle().queue(), ClientId{record.queue_settle().holder()});
      break;
    case pb::Record::kDropAnswers:
      change_queue(record.drop_answers().queue(),
                   [&](Queue& queue) { queue.drop_answers(record.drop_answers().ranges()); });
      break;
    case pb::Record::kPurge:
      change_queue(record.purge().queue(), [&](Queue& queue) { queue.purge(record.purge().only_dead()); });
      break;
    case pb::Record::kRequeue:
      change_queue(record.requeue(), [](Queue& queue) { queue.requeue(); });
      break;

    case pb::Record::kAddTasks: {
      const JobId id{record.add_tasks().job()};
      if (record.add_tasks().has_spec()) {
        require(number(id) == next_job_++, "a job's id is out of turn");
        index(jobs_.try_emplace(id, id).first->second);
      }
      change_job(id, [&](Job& job) {
        job.add_tasks(std::move(*record.mutable_add_tasks()), now_);
        job.advance(now_);
      });
      break;
    }
    case pb::Record::kPropose:
      change_job(JobId{record.propose().job()}, [&](Job& job) { job.propose(std::move(*record.mutable_propose())); });
      break;
    case pb::Record::kLease:
      change_job(JobId{record.lease().job()}, [&](Job& job) {
        for (const TaskIndex task : record.lease().tasks()) {
          job.lease(task, ClientId{record.lease().holder()});
          hold(job, task);
        }
      });
      break;
    case pb::Record::kOutcome:
      change_job(JobId{record.outcome().job()}, [&](Job& job) {
        if (record.outcome().result().state() != pb::RUNNING) release(job, record.outcome().result().task());
        job.record(record.outcome(), now_);
      });
      break;
    case pb::Record::kStop:
      change_job(JobId{record.stop().job()}, [&](Job& job) {
        if (!record.stop().drain()) {
          for (const auto& [task, holder] : job.leases()) release(job, task);
        }
        job.stop(record.stop().drain(), record.stop().cause(), now_);
      });
      break;
    case pb::Record::kReopen:
      change_job(JobId{record.reopen().job()}, [&](Job& job) { job.reopen(record.reopen(), now_); });
      break;
    case pb::Record::kLogged:
      jobs_.at(JobId{record.logged().job()}).add_log_node(record.logged().node());
      break;
    case pb::Record::kArchived:
      remove_job(JobId{record.archived()});
      break;
    case pb::Record::kForgotten:
      remove_job(JobId{record.forgotten()});
      forgotten_.add(Range::of(record.forgotten()));
      break;
    case pb::Record::kRevive:
      for (pb::Piece& piece : *record.mutable_revive()->mutable_pieces()) restore_job(std::move(piece));
      break;
    default:
      refuse_unknown_kind();
  }
}

void Bag::take_backup(pb::Record::Restore record) {
  require(is_new(), "a backup met a bag that is in use");
  if (!incoming_) incoming_ = std::make_shared<Bag>();
  for (pb::Piece& piece : *record.mutable_pieces()) unshared(incoming_).restore(std::move(piece));
  if (record.step() == pb::Record::Restore::DROP) incoming_.reset();
  if (record.step() != pb::Record::Restore::COMMIT) return;

  // Those who are connected to this bag stay, and no id or version that they have seen comes again.
  Bag next = std::move(unshared(incoming_));
  for (auto& [id, holder] : holders_) next.holders_.try_emplace(id, std::move(holder));
  next.receipts_ = std::move(receipts_);
  next.tasks_put_ = std::max(next.tasks_put_, tasks_put_);
  next.value_version_ = std::max(next.value_version_, value_version_);
  next.advance(now_);
  *this = std::move(next);
}

void Bag::advance(Time now) {
  // A wall clock that is set back is followed: holding on to the later time would fire new timers early.
  now_ = now;
  receipts_.advance(now_);
  keys_.advance(now_);
  while (!job_timers_.empty() && job_timers_.begin()->first <= now_) {
    change_job(job_timers_.begin()->second, [&](Job& job) { job.advance(now_); });
  }
  while (!queue_timers_.empty() && queue_timers_.begin()->first <= now_) {
    change_queue(std::string(queue_timers_.begin()->second), [&](Queue& queue) { queue.advance(now_); });
  }
}

void Bag::join(const pb::Record::Joined& joined) {
  Holder& holder = holders_[ClientId{joined.id()}];
  holder.profile = joined.holder();
  holder.resources = Resources(joined.holder().resources());
}

void Bag::leave(ClientId id) {
  require(holders_.at(id).tasks.empty() && holders_.at(id).queues.empty(), "a holder left with leases");
  holders_.erase(id);
}

void Bag::set_value(const pb::Record::SetValue& record) {
  if (const auto old = values_.extract(record.key())) stored_bytes_ -= old.mapped().value.size();
  if (!record.has_value()) return;
  values_[record.key()] = {record.value(), ++value_version_};
  stored_bytes_ += record.value().size();
}

void Bag::note_queue_holder(const std::string& name, ClientId id) {
  const Queue* held = queue(name);
  if (held != nullptr && !held->held_by(id).ids.empty()) {
    holders_.at(id).queues.insert(name);
  } else {
    holders_.at(id).queues.erase(name);
  }
}

void Bag::hold(const Job& job, TaskIndex task) {
  Holder& holder = holders_.at(job.leases().at(task));
  holder.tasks.emplace(job.id(), task);
  holder.used += job.needs(job.tasks().policy(task));
}

void Bag::release(const Job& job, TaskIndex task) {
  Holder& holder = holders_.at(job.leases().at(task));
  holder.tasks.erase({job.id(), task});
  holder.used -= job.needs(job.tasks().policy(task));
}

void Bag::remove_job(JobId id) {
  const auto found = jobs_.find(id);
  if (found == jobs_.end()) return;
  require(found->second.ended(), "an unfinished job was removed");
  unindex(found->second);
  jobs_.erase(found);
}

std::optional<Time> Bag::next_timer() const {
  if (job_timers_.empty() && queue_timers_.empty()) return std::nullopt;
  return std::min(job_timers_.empty() ? Time::max() : job_timers_.begin()->first,
                  queue_timers_.empty() ? Time::max() : queue_timers_.begin()->first);
}

std::uint64_t Bag::stored_bytes() const {
  constexpr std::uint64_t per_client = 64;
  return stored_bytes_ + per_client * (holders_.size() + receipts_.clients()) + sizeof(Keys::Entry) * keys_.size();
}

Snapshot Bag::snapshot() const {
  Snapshot snapshot;
  pb::Piece piece;
  piece.mutable_header()->set_time(to_micros(now_));
  piece.mutable_header()->set_next_job(next_job_);
  piece.mutable_header()->set_tasks_put(tasks_put_);
  piece.mutable_header()->set_value_version(value_version_);
  append(*piece.mutable_header()->mutable_forgotten_jobs(), forgotten_);
  add_piece(snapshot, piece);
  for (const auto& [id, holder] : holders_) {
    piece.mutable_holder()->set_id(number(id));
    *piece.mutable_holder()->mutable_holder() = holder.profile;
    add_piece(snapshot, piece);
  }
  for (const auto& [key, value] : values_) {
    piece.mutable_value()->set_key(key);
    piece.mutable_value()->set_value(value.value);
    piece.mutable_value()->set_version(value.version);
    add_piece(snapshot, piece);
  }
  receipts_.save(snapshot);
  keys_.save(snapshot);
  for (const auto& [name, queue] : queues_) queue.save(name, snapshot);
  for (const auto& [id, job] : jobs_) job.save(snapshot);
  return snapshot;
}

void Bag::restore(pb::Piece piece) {
  switch (piece.kind_case()) {
    case pb::Piece::kHeader:
      now_ = from_micros(piece.header().time());
      next_job_ = piece.header().next_job();
      tasks_put_ = piece.header().tasks_put();
      value_version_ = piece.header().value_version();
      forgotten_ = ids_in(piece.header().forgotten_jobs());
      break;
    case pb::Piece::kHolder:
      join(piece.holder());
      break;
    case pb::Piece::kReceipts:
      receipts_.restore(piece.receipts());
      break;
    case pb::Piece::kKeys:
      keys_.restore(piece.keys());
      break;
    case pb::Piece::kValue:
      values_[piece.value().key()] = {piece.value().value(), piece.value().version()};
      stored_bytes_ += piece.value().value().size();
      break;
    case pb::Piece::kQueueTasks:
      change_queue(piece.queue_tasks().queue(), [&](Queue& queue) { queue.restore(piece.queue_tasks()); });
      break;
    case pb::Piece::kAnswers:
      change_queue(piece.answers().queue(), [&](Queue& queue) { queue.restore(piece.answers()); });
      break;
    case pb::Piece::kQueue:
      change_queue(piece.queue().name(), [&](Queue& queue) { queue.restore(piece.queue()); });
      for (const auto& group : piece.queue().held()) {
        note_queue_holder(piece.queue().name(), static_cast<ClientId>(group.key()));
      }
      break;
    case pb::Piece::kJobTasks:
    case pb::Piece::kProposedTasks:
    case pb::Piece::kTaskStates:
    case pb::Piece::kJob:
      restore_job(std::move(piece));
      break;
    default:
      refuse_unknown_kind();
  }
}

void Bag::restore_job(pb::Piece piece) {
  const JobId id{piece.job_id()};
  Job& job = jobs_.try_emplace(id, id).first->second;
  if (!job.restore(std::move(piece))) return;
  index(job);
  for (const auto& [task, holder] : job.leases()) hold(job, task);
}

}  // namespace taskbag::bag
