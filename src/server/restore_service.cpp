#include "server/restore_service.h"

#include <fmt/core.h>

#include "server/chunks.h"

namespace taskbag::server {

namespace {

using namespace std::chrono_literals;

constexpr std::size_t chunk_bytes = 512 * KiB;
constexpr std::size_t jobs_cleared_at_once = 16;

// Whatever output the backup has is now on this node.
void move_logs(google::protobuf::RepeatedPtrField<std::string>& nodes, const std::string& here) {
  if (here.empty()) nodes.Clear();
  for (std::string& node : nodes) node = here;
}

void adopt(pb::Piece& piece, const std::string& here) {
  if (piece.kind_case() == pb::Piece::KIND_NOT_SET) {
    throw Error(ErrorCode::bad_input, "The backup was made by a newer taskbag. Upgrade the server.");
  }
  if (piece.has_job()) move_logs(*piece.mutable_job()->mutable_log_nodes(), here);
}

void audited(const auto& check) {
  try {
    check();
  } catch (const Error& error) {
    throw Error(ErrorCode::bad_input,
                fmt::format("The backup is not as taskbag writes one. {} Nothing was restored.", error.what()));
  }
}

std::size_t whole_frames(std::string_view bytes) {
  std::size_t end = 0;
  while (bytes.size() - end >= net::frame_header_bytes) {
    const std::size_t next = end + net::frame_header_bytes + net::frame_length(bytes.substr(end));
    if (next > bytes.size()) break;
    end = next;
  }
  return end;
}

}  // namespace

RestoreService::RestoreService(Context& context, Roster& roster, store::Logs& logs, store::Archive& archive)
    : context_(context),
      roster_(roster),
      logs_(logs),
      archive_(archive),
      clear_(context.loop, [this] { clear_some(); }),
      silence_(context.loop, [this] { abandon(); }) {
  if (is_clearing()) clear_.after({});
}

void RestoreService::check_idle() const {
  if (restore_) throw Error(ErrorCode::conflict, "A backup is being restored into this bag. Try again afterwards.");
}

void RestoreService::receive(ClientId client, const pb::BackupBlock& block) {
  if (block.data().empty() && !block.is_last()) return begin(client);
  if (!restore_ || restore_->client != client || restore_->offset != block.offset()) {
    throw Error(ErrorCode::unreachable, "The restore was interrupted, and the bag is still empty. Run it again.");
  }
  try {
    take(block);
    silence_.after(limits::restore_silence);
    if (block.is_last()) commit();
  } catch (const Error&) {
    abandon();
    throw;
  }
}

void RestoreService::begin(ClientId client) {
  check_idle();
  if (!context_.bag().is_new()) {
    throw Error(
        ErrorCode::conflict,
        "This bag has, or has had, work of its own, and a backup goes only into a new one. Nothing was changed. "
        "Name a new directory with --dir.");
  }
  restore_ = {.client = client};
  record(pb::Record::Restore::GO_ON);
  silence_.after(limits::restore_silence);
}

void RestoreService::take(const pb::BackupBlock& block) {
  restore_->offset += block.data().size();
  restore_->undecoded += block.data();
  const std::size_t whole = whole_frames(restore_->undecoded);
  pb::Record record;
  pb::Record::Restore& live = *record.mutable_restore();
  for_each_frame<pb::BackupEntry>(std::string_view(restore_->undecoded).substr(0, whole),
                                  [&](pb::BackupEntry entry) { take(std::move(entry), live); });
  restore_->undecoded.erase(0, whole);
  restore_->live_bytes += live.ByteSizeLong();
  context_.check_room(restore_->live_bytes);
  context_.ledger.record(std::move(record));
}

void RestoreService::take(pb::BackupEntry entry, pb::Record::Restore& live) {
  const std::string& here = context_.options.node;
  switch (entry.kind_case()) {
    case pb::BackupEntry::kArchived:
      adopt(*entry.mutable_archived(), here);
      audited([&] { restore_->audit.check_archived(entry.archived()); });
      if (restore_->chunk.size() >= chunk_bytes) add_chunk(JobId{entry.archived().job_id()});
      net::append_frame(restore_->chunk, entry.archived());
      break;
    case pb::BackupEntry::kSummary:
      audited([&] { restore_->audit.check_archived(entry.summary()); });
      add_chunk(JobId{entry.summary().id()});
      restore_->chunks = 0;
      move_logs(*entry.mutable_summary()->mutable_log_nodes(), here);
      archive_.add_summary(entry.summary());
      break;
    case pb::BackupEntry::kOutput:
      // A node that fell during an earlier restore still has what it wrote then.
      if (!restore_->logged.contains(entry.job())) logs_.remove(JobId{entry.job()});
      restore_->logged.add(bag::Range::of(entry.job()));
      logs_.append(JobId{entry.job()}, entry.output());
      break;
    default:
      adopt(*entry.mutable_live(), here);
      audited([&] { restore_->audit.check(entry.live()); });
      // Its workers are hung up on at the end, which must not happen to the connection that is being served.
      if (ClientId{entry.live().holder().id()} == restore_->client) {
        throw Error(ErrorCode::conflict, "The backup names this client as a worker. Restore it from another process.");
      }
      if (entry.live().has_holder()) restore_->holders.push_back(ClientId{entry.live().holder().id()});
      *live.add_pieces() = std::move(*entry.mutable_live());
  }
}

void RestoreService::add_chunk(JobId job) {
  archive_.add_chunk(job, restore_->chunks++, restore_->chunk);
  restore_->chunk.clear();
}

void RestoreService::commit() {
  if (!restore_->undecoded.empty() || !restore_->chunk.empty()) {
    throw Error(ErrorCode::bad_input, "The backup ends in the middle of a job. Nothing was restored.");
  }
  audited([&] { restore_->audit.check_end(); });
  archive_.sync();
  record(pb::Record::Restore::COMMIT);
  for (const ClientId holder : restore_->holders) roster_.evict(holder);
  // A job can be forgotten between the reading of its output and the start of the backup.
  for (const JobId job : logs_.jobs()) {
    if (context_.bag().forgotten_jobs().contains(number(job))) logs_.remove(job);
  }
  restore_.reset();
  silence_.cancel();
}

void RestoreService::record(pb::Record::Restore::Step step) {
  pb::Record record;
  record.mutable_restore()->set_step(step);
  context_.ledger.record(std::move(record));
}

void RestoreService::disconnect(ClientId client) {
  if (restore_ && restore_->client == client) abandon();
}

void RestoreService::abandon() {
  restore_.reset();
  silence_.cancel();
  clear_.after({});
}

// The bag was new, so all that the archive and the logs hold came from the backup.
void RestoreService::clear_some() {
  context_.ledger.tick();
  try {
    const std::vector<pb::JobSummary> jobs = archive_.list(JobId{INT64_MAX}, jobs_cleared_at_once);
    for (const pb::JobSummary& job : jobs) archive_.remove(JobId{job.id()});
    if (!jobs.empty()) return clear_.after({});
    archive_.sync();
    for (const JobId job : logs_.jobs()) logs_.remove(job);
    record(pb::Record::Restore::DROP);
  } catch (const Error& error) {
    if (context_.options.on_notice) context_.options.on_notice(error.what());
    clear_.after(1s);
  }
  context_.wake();
}

}  // namespace taskbag::server
