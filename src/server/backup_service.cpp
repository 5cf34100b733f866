#include "server/backup_service.h"

#include <algorithm>

#include "net/frame.h"
#include "os/clock.h"

namespace taskbag::server {

namespace {

constexpr std::size_t block_bytes = 1 * MiB;
constexpr Duration block_time = std::chrono::milliseconds(10);  // Others are waiting meanwhile.
constexpr std::size_t jobs_per_listing = 256;

void encode_piece(bag::Snapshot& pieces, const bag::IdSet& logged, pb::Piece& piece) {
  pieces.front()(piece);
  pieces.pop_front();
  if (!piece.has_job()) return;
  piece.mutable_job()->clear_log_nodes();
  if (logged.contains(piece.job_id())) piece.mutable_job()->add_log_nodes();
}

}  // namespace

BackupService::BackupService(Context& context, Shelf& shelf, store::Logs& logs, store::Archive& archive)
    : context_(context), shelf_(shelf), logs_(logs), archive_(archive) {
  // A retry is the only thing that changes an archived job, so a backup that has not got that far takes it now.
  shelf_.before_revival = [this](const bag::Job& job) {
    for (auto& [client, backup] : backups_) {
      const bool is_to_come = job.id() < backup.before && !backup.taken.contains(number(job.id()));
      if (is_to_come) take_archived(backup, job);
    }
  };
}

pb::BackupBlock BackupService::next(ClientId client, std::uint64_t offset) {
  if (offset == 0) backups_[client] = begin();
  const auto found = backups_.find(client);
  if (found == backups_.end() || found->second.offset != offset) {
    throw Error(ErrorCode::unreachable, "The connection to the server broke during the backup. Run it again.");
  }
  Backup& backup = found->second;
  const Duration deadline = os::uptime() + block_time;
  bool has_more = true;
  while (has_more && backup.unsent.size() < block_bytes && (backup.unsent.empty() || os::uptime() < deadline)) {
    has_more = encode_some(backup);
  }
  pb::BackupBlock block = has_more ? pb::BackupBlock() : backup.totals;
  block.set_offset(offset);
  block.set_data(backup.unsent.substr(0, block_bytes));
  block.set_is_last(!has_more);
  backup.unsent.erase(0, block_bytes);
  backup.offset += block.data().size();
  if (!has_more) backups_.erase(found);
  return block;
}

BackupService::Backup BackupService::begin() {
  const bag::Bag& bag = context_.bag();
  Backup backup{.live = bag.snapshot(), .before = bag.next_job_id()};
  for (const auto& [id, job] : bag.jobs()) take(backup, job);
  backup.totals.set_queues(bag.queues().size());
  return backup;
}

// What the log gains from now on belongs to attempts that the backup may not know of.
void BackupService::take(Backup& backup, const bag::Job& job) {
  backup.taken.add(bag::Range::of(number(job.id())));
  backup.totals.set_jobs(backup.taken.size());
  // The command has fetched what those hold before it asked for the backup.
  if (std::ranges::any_of(job.log_nodes(), [&](const std::string& node) { return node != context_.options.node; })) {
    backup.logged.add(bag::Range::of(number(job.id())));
    backup.totals.set_jobs_logged_elsewhere(backup.totals.jobs_logged_elsewhere() + 1);
  }
  const std::uint64_t size = logs_.size(job.id());
  if (size == 0 || !job.is_logged_on(context_.options.node)) return;
  backup.logs.push_back({.job = job.id(), .end = size});
  backup.logged.add(bag::Range::of(number(job.id())));
}

void BackupService::take_archived(Backup& backup, const bag::Job& job) {
  take(backup, job);
  Archived& archived = backup.archived.emplace_back(Archived{.summary = job.summary()});
  archived.summary.clear_log_nodes();
  if (backup.logged.contains(number(job.id()))) archived.summary.add_log_nodes();
  job.save(archived.pieces);
}

bool BackupService::encode_some(Backup& backup) {
  pb::BackupEntry entry;
  if (!backup.live.empty()) {
    encode_piece(backup.live, backup.logged, *entry.mutable_live());
  } else if (!backup.archived.empty() && !backup.archived.front().pieces.empty()) {
    encode_piece(backup.archived.front().pieces, backup.logged, *entry.mutable_archived());
  } else if (!backup.archived.empty()) {
    *entry.mutable_summary() = std::move(backup.archived.front().summary);
    backup.archived.pop_front();
  } else if (!backup.logs.empty()) {
    encode_log(backup);
    return true;
  } else {
    return take_next_archived(backup);
  }
  net::append_frame(backup.unsent, entry);
  return true;
}

void BackupService::encode_log(Backup& backup) {
  Log& log = backup.logs.front();
  pb::BackupEntry entry;
  entry.set_job(number(log.job));
  log.cursor = logs_.scan(log.job, log.cursor, log.end, *entry.mutable_output());
  if (log.cursor == 0) return backup.logs.pop_front();
  net::append_frame(backup.unsent, entry);
}

bool BackupService::take_next_archived(Backup& backup) {
  if (backup.listed.empty()) {
    for (const pb::JobSummary& summary : archive_.list(backup.before, jobs_per_listing)) {
      backup.listed.push_back(JobId{summary.id()});
    }
    if (backup.listed.empty()) return false;
  }
  const JobId id = backup.listed.front();
  if (!backup.taken.contains(number(id)) && shelf_.find(id)) take_archived(backup, shelf_.job(id));
  backup.listed.pop_front();
  backup.before = id;
  return true;
}

}  // namespace taskbag::server
