#include "server/shelf.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <ranges>

#include "os/clock.h"
#include "os/host.h"
#include "server/chunks.h"

namespace taskbag::server {

namespace {

using namespace std::chrono_literals;

// A few small finished jobs stay in the bag, so that a short run never has to make or sync an archive.
constexpr std::size_t ended_jobs_kept = 32;
constexpr std::uint64_t ended_bytes_kept = 1 * MiB;
// Archived jobs stay loaded for a while, so that those who read several page by page do not load each again and again.
constexpr std::size_t most_loaded = 4;
constexpr std::uint64_t most_loaded_bytes = 256 * MiB;  // Beside the latest.
constexpr std::uint32_t jobs_per_page = 1000;
// Clients wait meanwhile, and in etcd even the smallest job takes several round trips.
constexpr Duration longest_turn = 10ms;

[[noreturn]] void refuse_unknown(std::string_view name) {
  throw Error(ErrorCode::unknown_name, fmt::format(R"(There is no job "{}". List them with: taskbag status)", name));
}

}  // namespace

Shelf::Shelf(Context& context, store::Logs& logs, store::Archive& archive)
    : context_(context),
      logs_(logs),
      archive_(archive),
      tend_(context.loop, [this] { tend(); }),
      unload_(context.loop, [this] {
        loaded_.clear();
        os::return_free_memory();
      }) {
  tend();
}

const bag::Job& Shelf::job(JobId id) {
  if (const bag::Job* live = context_.bag().job(id)) return *live;
  unload_.after(5s);
  if (const auto found = std::ranges::find(loaded_, id, &bag::Job::id); found != loaded_.end()) {
    loaded_.splice(loaded_.begin(), loaded_, found);
    return *found;
  }
  summary(id);
  std::uint64_t bytes = 0;
  loaded_.remove_if([&](const bag::Job& job) { return (bytes += job.stored_bytes()) > most_loaded_bytes; });
  if (loaded_.size() == most_loaded) loaded_.pop_back();
  bag::Job job(id);
  archive_.read(id, [&](std::string_view chunk) {
    for_each_frame<pb::Piece>(chunk, [&](pb::Piece piece) { job.restore(std::move(piece)); });
  });
  return loaded_.emplace_front(std::move(job));
}

void Shelf::unload(JobId id) {
  loaded_.remove_if([&](const bag::Job& job) { return job.id() == id; });
}

std::optional<pb::JobSummary> Shelf::find(JobId id) {
  if (context_.bag().is_restoring()) return std::nullopt;
  const bag::Job* live = context_.bag().job(id);
  return live != nullptr ? live->summary() : archive_.find(id);
}

pb::JobSummary Shelf::summary(JobId id) {
  auto found = find(id);
  if (!found) refuse_unknown(std::to_string(number(id)));
  return std::move(*found);
}

std::optional<pb::JobSummary> Shelf::find_named(const std::string& name) {
  if (context_.bag().is_restoring()) return std::nullopt;
  auto newest = archive_.newest_named(name);
  for (const auto& [id, job] : context_.bag().jobs() | std::views::reverse) {
    if (newest && number(id) < newest->id()) break;
    if (job.spec().name() == name) return job.summary();
  }
  if (newest) return newest;
  std::uint64_t id = 0;
  const char* end = name.data() + name.size();
  return std::from_chars(name.data(), end, id).ptr == end ? find(JobId{id}) : std::nullopt;
}

pb::Jobs Shelf::list(const pb::ListJobs& request) {
  pb::Jobs page;
  if (!request.name().empty()) {
    auto found = find_named(request.name());
    if (!found) refuse_unknown(request.name());
    *page.add_jobs() = std::move(*found);
    return page;
  }
  if (context_.bag().is_restoring()) return page;
  const JobId before = request.before() != 0 ? JobId{request.before()} : context_.bag().next_job_id();
  const std::size_t limit = request.limit() != 0 ? std::min(request.limit(), jobs_per_page) : jobs_per_page;
  std::map<std::uint64_t, pb::JobSummary, std::greater<>> newest;
  const auto& live = context_.bag().jobs();
  for (auto job = std::reverse_iterator(live.lower_bound(before)); job != live.rend() && newest.size() <= limit;
       ++job) {
    newest.emplace(number(job->first), job->second.summary());
  }
  for (pb::JobSummary& summary : archive_.list(before, limit + 1)) newest.try_emplace(summary.id(), std::move(summary));
  for (auto& [id, summary] : newest | std::views::take(limit)) *page.add_jobs() = std::move(summary);
  page.set_more(newest.size() > limit);
  return page;
}

void Shelf::revive(JobId id) {
  if (context_.bag().job(id) != nullptr) return;
  bag::Snapshot pieces;
  const bag::Job& archived = job(id);
  archived.save(pieces);
  context_.check_room(archived.stored_bytes());
  if (before_revival) before_revival(archived);
  unload(id);
  pb::Record record;
  for (; !pieces.empty(); pieces.pop_front()) pieces.front()(*record.mutable_revive()->add_pieces());
  context_.ledger.record(std::move(record));
}

// The files go first, so that a crash in between leaves nothing stored of a job that nobody can name.
void Shelf::forget(JobId id) {
  unload(id);
  std::erase_if(moves_, [&](const Move& move) { return move.summary.id() == number(id); });
  logs_.remove(id);
  try {
    archive_.remove(id);
    archive_.sync();
  } catch (const Error&) {
    moves_.clear();  // What they had written was undone.
    moved_.clear();
    throw;
  }
  pb::Record record;
  record.set_forgotten(number(id));
  context_.ledger.record(std::move(record));
}

// The delay lets the job's closing report be read from memory.
void Shelf::consider() { tend_.within(1s); }

void Shelf::tend() {
  if (context_.bag().is_restoring()) return;  // What the archive holds is not part of the bag yet.
  context_.ledger.tick();
  try {
    forget_due();
    if (moves_.empty()) plan_moves();
    move_some();
    if (!moves_.empty()) tend_.after({});
  } catch (const Error& error) {
    // The jobs are safe in the bag meanwhile.
    moves_.clear();
    moved_.clear();
    if (context_.options.on_notice) context_.options.on_notice(error.what());
    tend_.after(10s);
  }
  context_.wake();
}

void Shelf::forget_due() {
  // A leader that fell in the middle of forget() has told no other node to delete its part of the log.
  for (const JobId id : archive_.removed_by_others()) {
    const bool is_known = id < context_.bag().next_job_id() && !context_.bag().forgotten_jobs().contains(number(id));
    if (is_known && !find(id)) forget(id);
  }
  const std::int64_t now = to_micros(context_.ledger.now());
  const auto is_due = [&](const pb::JobSummary& job) {
    if (job.forget_at() > now) tend_.within(Duration(job.forget_at() - now));
    return job.forget_at() != 0 && job.forget_at() <= now;
  };
  for (const JobId id : std::set(context_.bag().ended_jobs())) {
    if (is_due(context_.bag().job(id)->summary())) forget(id);
  }
  const Duration deadline = os::uptime() + longest_turn;
  for (auto next = archive_.next_to_forget(); next && is_due(*next); next = archive_.next_to_forget()) {
    const JobId id{next->id()};
    // If the bag has it too, this is the copy from before a retry.
    context_.bag().job(id) != nullptr ? archive_.remove(id) : forget(id);
    if (os::uptime() > deadline) return tend_.after({});
  }
}

void Shelf::plan_moves() {
  const bag::Bag& bag = context_.bag();
  std::uint64_t bytes = 0;
  for (const JobId id : bag.ended_jobs()) bytes += bag.job(id)->stored_bytes();
  if (bag.ended_jobs().size() <= ended_jobs_kept && bytes <= ended_bytes_kept) return;
  for (const JobId id : bag.ended_jobs()) {
    Move move{.summary = bag.job(id)->summary()};
    // The archive must not get ahead of the journal, which could still lose the job and reuse its id.
    if (from_micros(move.summary.ended()) > context_.ledger.durable_time()) {
      consider();
      continue;
    }
    bag.job(id)->save(move.pieces);
    moves_.push_back(std::move(move));
  }
}

void Shelf::move_some() {
  std::string chunk;
  const Duration deadline = os::uptime() + longest_turn;
  for (std::size_t written = 0; !moves_.empty() && written < 256 * KiB; written += chunk.size()) {
    if (written > 0 && os::uptime() > deadline) break;
    Move& move = moves_.front();
    take_chunk(move.pieces, chunk);
    archive_.add_chunk(JobId{move.summary.id()}, move.next_chunk++, chunk);
    if (!move.pieces.empty()) continue;
    archive_.add_summary(move.summary);
    moved_.push_back(std::move(move.summary));
    moves_.pop_front();
  }
  if (!moves_.empty() || moved_.empty()) return;
  archive_.sync();
  for (const pb::JobSummary& summary : std::exchange(moved_, {})) {
    const bag::Job* job = context_.bag().job(JobId{summary.id()});
    if (job == nullptr || job->summary().ended() != summary.ended()) continue;  // Forgotten or retried meanwhile.
    pb::Record record;
    record.set_archived(summary.id());
    context_.ledger.record(std::move(record));
  }
  unload_.within(5s);
  consider();
}

void Shelf::close() {
  do {
    tend();
  } while (!moves_.empty());
}

}  // namespace taskbag::server
