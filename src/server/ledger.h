#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "bag/bag.h"
#include "journal/journal.h"
#include "net/loop.h"
#include "server/journal_thread.h"
#include "server/replica.h"
#include "taskbag/error.h"

namespace taskbag::server {

// A batch was not written, or may not have been. The bag in memory is ahead of the journal, and must be dropped.
struct AppendFailed : std::runtime_error {
  explicit AppendFailed(const Error& error) : std::runtime_error(error.what()), code(error.code()) {}
  ErrorCode code;
};

// The bag together with its journal: it applies records at once, writes them in batches, and takes snapshots.
class Ledger {
 public:
  // What records have touched, so that the services need look at nothing else.
  struct Changes {
    std::set<JobId> jobs;
    std::set<JobId> reopened;
    std::set<JobId> ended_before;  // They came with a backup, and had ended already.
    std::set<std::string> queues;
    bool workers = false;
    // These two call for no work, and are only for subscribers.
    std::set<JobId> forgotten;
    bool queue_counts = false;
  };

  // The replica must have taken over. `on_written` is called whenever a write has finished in the background.
  Ledger(net::Loop& loop, Replica replica, std::function<void()> on_written);

  const bag::Bag& bag() const { return bag_; }

  // Reads the clock. The time then stands still for all that is decided and recorded until the next tick.
  void tick();
  Time now() const { return now_; }
  void record(pb::Record record);
  // Makes sure of a batch, so that what is read now is told only if this server has not been deposed.
  void fence();
  std::uint64_t records() const { return records_; }
  const Changes& changes() const { return changes_; }
  Changes take_changes() { return std::exchange(changes_, {}); }

  // The batch that must be durable before anyone is told what the bag now holds.
  journal::Sequence needed() const { return sealed_ + (batch_.empty() ? 0 : 1); }
  journal::Sequence durable() const { return durable_; }
  Time durable_time() const { return durable_time_; }
  std::size_t batch_bytes() const { return batch_.size(); }
  bool disk_is_full() const { return !has_reserve_; }

  // Starts the next write, unless one is under way. A small batch may be durable on return.
  void write();
  // These block, and are for the end. close() also leaves a journal that is quick to open.
  void finish_writing();
  void close();

 private:
  struct SnapshotInProgress {
    bag::Snapshot pieces;
    journal::Position position;
    std::uint32_t next_chunk = 0;
    std::uint64_t replaces_bytes = 0;
    std::uint64_t bytes = 0;
    std::int64_t owed_bytes = 0;  // It keeps pace with the batches, so that it ends under any load.
  };

  void write_batch();
  void write_chunk();
  void tidy();
  void begin_snapshot_beyond(std::uint64_t allowed_bytes);
  void run(bool here, JournalThread::Work work, JournalThread::Done done);

  std::unique_ptr<journal::Journal> journal_;
  std::function<void()> on_written_;
  bag::Bag bag_;
  Changes changes_;
  Time now_{};
  std::uint64_t records_ = 0;

  journal::Epoch epoch_{};
  journal::Sequence sealed_ = 0;
  journal::Sequence durable_ = 0;
  Time durable_time_{};
  std::string batch_;
  std::string writing_;
  Duration last_append_{};
  std::uint64_t journal_bytes_ = 0;  // What a restart would read.
  bool has_reserve_ = true;
  Duration no_snapshot_until_{};
  std::optional<SnapshotInProgress> snapshot_;
  net::Timer idle_;
  net::Timer reserve_;
  JournalThread thread_;  // Last, so that it has stopped before what it uses is destroyed.
};

}  // namespace taskbag::server
