#include "journal/sqlite_journal.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "journal/ballast.h"
#include "journal/chain.h"
#include "journal/head.h"
#include "journal/mark.h"
#include "journal/wal_database.h"
#include "taskbag/error.h"
#include "taskbag/ids.h"
#include "taskbag/units.h"

namespace taskbag::journal {
namespace {

constexpr std::uint64_t format_version = 1;

// Each write owes the trimming of twice its weight. It pays only once this much is owed, which tidy() forestalls.
constexpr std::uint64_t most_trim_owed = 512 * KiB;
constexpr std::uint64_t trim_step = 128 * KiB;

// Returns false if there was no room for it.
bool fits(const std::function<void()>& write) {
  try {
    write();
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::full) throw;
    return false;
  }
}

class SqliteJournal final : public Journal {
 public:
  explicit SqliteJournal(const std::filesystem::path& directory)
      : mark_(directory / "journal.mark"),
        ballast_(directory / "journal.ballast"),
        database_(directory / "journal.db", format_version) {
    if (sql().format(format_version) == 0) create();
    load();
  }

  void read(const Visitor& on_chunk, const Visitor& on_batch) override {
    stop_writing();
    load();
    database_.check_structure();
    chunks_.read(head_.before_snapshot, head_.snapshot_end, on_chunk);
    entries_.read(head_.replaced, tail_, on_batch);
  }

  Position take_over() override {
    head_.epoch = Epoch{number(std::max(head_.epoch, tail_.position.epoch)) + 1};
    draft_.reset();
    has_garbage_ = last_chunk_ > 0;
    // The file's lock is what fences other writers. So with no room at all, the next entry can carry the new epoch.
    if (!fits([&] { write([&] { head_.save(sql()); }); })) database_.sync();
    mark_.write(tail_.position.sequence);
    writing_ = true;
    restore_reserve();
    return {head_.epoch, tail_.position.sequence};
  }

  void append(Position position, std::string_view batch) override {
    if (!is_writer(position.epoch) || position.sequence != tail_.position.sequence + 1) refuse("a batch", position);
    Link tail;
    const auto insert = [&] { tail = entries_.append(tail_, position, batch); };
    owe_trimming_for(batch);
    const bool small = batch.size() <= WalDatabase::small_row_bytes && trim_owed_ < most_trim_owed;
    if (!small || !guarded([&] { return fits([&] { database_.commit_small_row(insert); }); })) write(insert);
    tail_ = tail;
    mark_.write(position.sequence);
  }

  void snapshot(Position position, std::uint32_t index, std::string_view chunk, bool last) override {
    if (!is_writer(position.epoch)) refuse("a snapshot", position);
    if (index == 0) begin_snapshot(position);
    if (!draft_ || index != draft_->chunks || position.sequence != draft_->head.replaced.position.sequence) {
      refuse(fmt::format("chunk {} of a snapshot", index), position);
    }
    Draft grown = *draft_;
    ++grown.chunks;
    owe_trimming_for(chunk);
    try {
      write([&] {
        grown.head.snapshot_end = chunks_.append(draft_->head.snapshot_end, position, chunk);
        if (last) grown.head.save(sql());
      });
    } catch (const Error&) {
      end_snapshot();  // Its chunks hold room that appends need more.
      throw;
    }
    last_chunk_ = grown.head.snapshot_end.id;
    draft_ = grown;
    if (last) {
      head_ = grown.head;
      end_snapshot();
    }
  }

  bool untidy() const override { return writing_ && !stuck_ && (has_garbage_ || database_.untidy()); }

  void tidy() override {
    if (!untidy()) return;
    // Upkeep can wait for room. The next write is the one to draw on the reserve, or to report that there is none.
    stuck_ = !guarded([&] { return fits([&] { tidy_step(); }); });
  }

  bool has_reserve() const override { return ballast_.held(); }

  void restore_reserve() override {
    if (!writing_) return;
    ballast_.take();
    fit_to_reserve();
    stuck_ = false;
  }

 private:
  // A snapshot that is being written, and the head that will publish it.
  struct Draft {
    Head head;
    std::uint32_t chunks = 0;
  };

  os::Database& sql() { return database_.sql(); }

  void create() {
    require_marked_batches();
    database_.create([&] {
      Head::create(sql());
      entries_.create();
      chunks_.create();
      sql().run_script(fmt::format("PRAGMA user_version = {}", format_version));
    });
  }

  void load() {
    const Epoch latest = head_.epoch;
    head_ = Head::load(sql());
    head_.epoch = std::max(head_.epoch, latest);
    const Link last = entries_.last();
    tail_ = last.id > head_.replaced.id ? last : head_.replaced;
    last_chunk_ = std::max(chunks_.last().id, head_.snapshot_end.id);
    require_marked_batches();
  }

  void require_marked_batches() {
    const Sequence marked = mark_.read();
    if (tail_.position.sequence >= marked) return;
    throw Error(ErrorCode::system,
                fmt::format("{} or {} is damaged, cut short or missing: the journal ends at batch {}, but {} were "
                            "acknowledged. Restore the bag's directory from a backup. Or, to give up the lost work "
                            "and go on with what is left, delete {}.",
                            database_.wal_path().string(), sql().path().string(), tail_.position.sequence, marked,
                            mark_.path().string()));
  }

  bool is_writer(Epoch epoch) const { return writing_ && epoch == head_.epoch; }

  [[noreturn]] void refuse(std::string_view what, Position position) {
    throw Error(ErrorCode::conflict,
                fmt::format("{} refuses {} at epoch {}, batch {}: it is at epoch {}, batch {}. Read it and take over.",
                            sql().path().string(), what, number(position.epoch), position.sequence, number(head_.epoch),
                            tail_.position.sequence));
  }

  void begin_snapshot(Position position) {
    if (position.sequence < head_.replaced.position.sequence || position.sequence > tail_.position.sequence) {
      refuse("a snapshot", position);
    }
    if (draft_) end_snapshot();
    const Link start{.id = last_chunk_};
    const bool moved_on = position.sequence > head_.replaced.position.sequence;
    draft_ = Draft{{head_.epoch, start, start, moved_on ? entries_.last_up_to(position.sequence) : head_.replaced}};
  }

  void end_snapshot() {
    draft_.reset();
    has_garbage_ = true;
  }

  void owe_trimming_for(std::string_view bytes) {
    if (has_garbage_) trim_owed_ += 2 * Chain::weight(bytes.size());
  }

  // Commits the change, giving up the reserve and then all else that can be spared if that is what it takes.
  void write(const std::function<void()>& change) {
    guarded([&] {
      if (fits([&] { commit(change, trim_owed_ >= most_trim_owed ? trim_owed_ : 0); })) return;
      ballast_.release();
      fit_to_reserve();
      if (fits([&] { database_.checkpoint(); }) && fits([&] { commit(change, 0); })) return;
      free_room();
      try {
        commit(change, 0);
      } catch (const Error& error) {
        // Gives back the room that the attempt took.
        if (error.code() == ErrorCode::full) fits([&] { database_.checkpoint(); });
        throw;
      }
    });
    stuck_ = false;
  }

  void free_room() {
    fits([&] {
      database_.checkpoint();
      while (has_garbage_ || database_.untidy()) tidy_step();
    });
  }

  // With no reserve the WAL is left in place on closing, so that its room is still ours at the next start.
  void fit_to_reserve() {
    database_.fit_into(ballast_.held() ? ballast_.room_left() : 0);
    database_.merge_on_close(ballast_.held());
  }

  void commit(const std::function<void()>& change, std::uint64_t trim_budget) {
    bool trimmed_all = false;
    database_.commit([&] {
      // First, so that the change can use the pages that this frees.
      trimmed_all = trim_budget > 0 && trim(trim_budget) > 0;
      change();
    });
    if (trim_budget > 0) trim_owed_ = 0;
    if (trimmed_all) has_garbage_ = false;
  }

  // Deletes replaced entries, replaced snapshots and abandoned ones. Returns what is left of the budget.
  std::uint64_t trim(std::uint64_t budget) {
    budget = entries_.trim(0, head_.replaced.id + 1, budget);
    budget = chunks_.trim(0, head_.before_snapshot.id + 1, budget);
    return chunks_.trim(head_.snapshot_end.id, (draft_ ? draft_->head.before_snapshot.id : last_chunk_) + 1, budget);
  }

  void tidy_step() {
    if (database_.untidy()) {
      database_.tidy();
    } else {
      commit([] {}, std::max(trim_step, trim_owed_));
    }
  }

  // After damage or an unknown outcome, nothing more is written until the journal has been read again.
  template <class Work>
  auto guarded(const Work& work) -> decltype(work()) {
    try {
      return work();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::full) stop_writing();
      throw;
    }
  }

  void stop_writing() {
    writing_ = false;
    database_.merge_on_close(false);
  }

  Mark mark_;
  Ballast ballast_;
  WalDatabase database_;
  Chain entries_{database_.sql(), "entries"};
  Chain chunks_{database_.sql(), "chunks"};

  Head head_;
  Link tail_;
  std::uint64_t last_chunk_ = 0;
  std::optional<Draft> draft_;

  bool writing_ = false;
  bool has_garbage_ = false;
  bool stuck_ = false;  // Upkeep found no room.
  std::uint64_t trim_owed_ = 0;
};

}  // namespace

std::unique_ptr<Journal> open_sqlite_journal(const std::filesystem::path& directory) {
  return std::make_unique<SqliteJournal>(directory);
}

}  // namespace taskbag::journal
