#include "server/ledger.h"

#include "os/clock.h"
#include "server/chunks.h"

namespace taskbag::server {

namespace {

using namespace std::chrono_literals;

// Handing a batch to another thread and back costs about as much as a fast disk's flush.
constexpr std::size_t inline_bytes = 16 * KiB;
constexpr Duration inline_time = 2ms;

// A snapshot is due when a restart would read this many times the live state, plus the slack.
constexpr std::uint64_t journal_growth = 3;
constexpr std::uint64_t slack_running = 16 * MiB;
constexpr std::uint64_t slack_closing = 256 * KiB;

void note_change(const pb::Record& record, const bag::Bag& bag, Ledger::Changes& changes) {
  if (record.has_put()) changes.queues.insert(record.put().queue());
  if (record.has_queue_settle()) changes.queues.insert(record.queue_settle().queue());
  if (record.has_requeue()) changes.queues.insert(record.requeue());
  if (record.has_add_tasks()) changes.jobs.insert(JobId{record.add_tasks().job()});
  if (record.has_outcome()) changes.jobs.insert(JobId{record.outcome().job()});
  if (record.has_stop()) changes.jobs.insert(JobId{record.stop().job()});
  if (record.has_reopen()) changes.jobs.insert(JobId{record.reopen().job()});
  if (record.has_reopen()) changes.reopened.insert(JobId{record.reopen().job()});
  if (record.has_reopen()) changes.ended_before.erase(JobId{record.reopen().job()});
  if (record.has_forgotten()) changes.forgotten.insert(JobId{record.forgotten()});
  changes.queue_counts |= record.has_queue_lease() || record.has_purge() || record.has_drop_answers();
  // Borrowers come and go with each task, and are no workers.
  if (record.has_joined()) changes.workers |= record.joined().holder().lease() == 0;
  if (record.has_left()) changes.workers |= bag.holder(ClientId{record.left()})->profile.lease() == 0;
}

pb::Record time_record(Time time) {
  pb::Record record;
  record.set_time(to_micros(time));
  return record;
}

void clear_and_trim(std::string& buffer) {
  buffer.clear();
  if (buffer.capacity() > 4 * MiB) buffer.shrink_to_fit();
}

}  // namespace

Ledger::Ledger(net::Loop& loop, Replica replica, std::function<void()> on_written)
    : journal_(std::move(replica.journal)),
      on_written_(std::move(on_written)),
      bag_(std::move(replica.bag)),
      idle_(loop, [this] { tidy(); }),
      reserve_(loop, [this] { tidy(); }),
      thread_(loop) {
  journal_bytes_ = replica.bytes;
  epoch_ = replica.position.epoch;
  sealed_ = durable_ = replica.position.sequence;
  durable_time_ = bag_.now();
  has_reserve_ = journal_->has_reserve();
  tick();
}

void Ledger::tick() {
  now_ = os::now();
  const auto timer = bag_.next_timer();
  if (!timer || *timer > now_) return;
  const auto note_due = [&](const auto& timers, auto& changed) {
    for (auto due = timers.begin(); due != timers.end() && due->first <= now_; ++due) changed.insert(due->second);
  };
  note_due(bag_.job_timers(), changes_.jobs);
  note_due(bag_.queue_timers(), changes_.queues);
  record(time_record(now_));
}

void Ledger::fence() {
  if (batch_.empty()) record(time_record(now_));
}

void Ledger::record(pb::Record record) {
  if (bag_.now() != now_ && !record.has_time()) {
    pb::Record time = time_record(now_);
    net::append_frame(batch_, time);
    bag_.apply(std::move(time));
  }
  ++records_;
  note_change(record, bag_, changes_);
  const bool is_all_new = record.restore().step() == pb::Record::Restore::COMMIT;
  net::append_frame(batch_, record);
  bag_.apply(std::move(record));
  if (!is_all_new) return;
  for (const auto& [id, job] : bag_.jobs()) changes_.jobs.insert(id);
  changes_.ended_before = bag_.ended_jobs();
  for (const auto& [name, queue] : bag_.queues()) changes_.queues.insert(name);
}

void Ledger::write() {
  if (thread_.busy()) return;
  if (!batch_.empty() && (!snapshot_ || snapshot_->owed_bytes <= 0)) write_batch();
  if (thread_.busy()) return;
  if (snapshot_) {
    write_chunk();
  } else if (journal_->untidy()) {
    idle_.after(200us);  // By then the replies have left, and what they set off has mostly arrived.
  }
  if (!has_reserve_) reserve_.within(500ms);
}

void Ledger::write_batch() {
  const journal::Position position{epoch_, ++sealed_};
  std::swap(batch_, writing_);
  journal_bytes_ += writing_.size();
  if (snapshot_) snapshot_->owed_bytes += 2 * static_cast<std::int64_t>(writing_.size());
  begin_snapshot_beyond(has_reserve_ ? journal_growth * bag_.stored_bytes() + slack_running
                                     : 2 * bag_.stored_bytes() + slack_closing);
  run(
      writing_.size() <= inline_bytes && last_append_ <= inline_time,
      [this, position] {
        const Duration start = os::uptime();
        journal_->append(position, writing_);
        last_append_ = os::uptime() - start;
      },
      [this, time = bag_.now()](const std::exception_ptr& failure) {
        try {
          if (failure) std::rethrow_exception(failure);
        } catch (const Error& error) {
          throw AppendFailed(error);
        }
        durable_ = sealed_;
        durable_time_ = time;
      });
}

// The bag must hold exactly the batches up to the sealed one.
void Ledger::begin_snapshot_beyond(std::uint64_t allowed_bytes) {
  if (bag_.is_restoring()) return;
  if (snapshot_ || journal_bytes_ <= allowed_bytes || os::uptime() < no_snapshot_until_) return;
  snapshot_ = {.pieces = bag_.snapshot(), .position = {epoch_, sealed_}, .replaces_bytes = journal_bytes_};
}

void Ledger::write_chunk() {
  take_chunk(snapshot_->pieces, writing_);
  snapshot_->bytes += writing_.size();
  snapshot_->owed_bytes = std::max<std::int64_t>(snapshot_->owed_bytes - std::ssize(writing_), 0);
  const bool last = snapshot_->pieces.empty();
  run(
      false,
      [this, position = snapshot_->position, index = snapshot_->next_chunk++, last] {
        journal_->snapshot(position, index, writing_, last);
      },
      [this, last](const std::exception_ptr& failure) {
        try {
          if (failure) std::rethrow_exception(failure);
          if (last) journal_bytes_ += snapshot_->bytes - snapshot_->replaces_bytes;
        } catch (const Error& error) {
          if (error.code() != ErrorCode::full) throw AppendFailed(error);
          no_snapshot_until_ = os::uptime() + 1s;
        }
        if (last || failure) snapshot_.reset();
      });
}

void Ledger::tidy() {
  if (thread_.busy() || !batch_.empty()) return;
  if (!has_reserve_) begin_snapshot_beyond(2 * bag_.stored_bytes() + slack_closing);
  run(
      false,
      [this] {
        if (journal_->untidy()) journal_->tidy();
        if (!journal_->has_reserve()) journal_->restore_reserve();
      },
      [](const std::exception_ptr& failure) {
        try {
          if (failure) std::rethrow_exception(failure);
        } catch (const Error& error) {
          if (error.code() != ErrorCode::full) throw AppendFailed(error);
        }
      });
}

void Ledger::run(bool here, JournalThread::Work work, JournalThread::Done done) {
  auto finish = [this, here, done = std::move(done)](const std::exception_ptr& failure) {
    clear_and_trim(writing_);
    has_reserve_ = journal_->has_reserve();
    done(failure);
    if (!here) on_written_();
  };
  idle_.cancel();
  if (!here) {
    thread_.start(std::move(work), std::move(finish));
    return;
  }
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  finish(failure);
}

void Ledger::finish_writing() {
  on_written_ = [] {};
  for (thread_.wait(); !batch_.empty() || snapshot_; thread_.wait()) write();
}

void Ledger::close() {
  finish_writing();
  begin_snapshot_beyond(2 * bag_.stored_bytes() + slack_closing);
  finish_writing();
}

}  // namespace taskbag::server
