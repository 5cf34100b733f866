#include "server/job_reader.h"

#include <fmt/core.h>

#include "server/explain.h"
#include "server/local_logs.h"

namespace taskbag::server {

namespace {

constexpr Duration progress_interval = std::chrono::milliseconds(40);
constexpr std::size_t page_bytes = 512 * KiB;

TaskIndex find_task(const bag::Job& job, const std::string& id) {
  if (job.spec().has_sweep() && id.find('/') == std::string::npos) {
    const std::uint64_t row = std::strtoull(id.c_str(), nullptr, 10);
    if (row >= 1 && row <= job.tasks().size() && describe_task(job, static_cast<TaskIndex>(row - 1), false).id() == id)
      return static_cast<TaskIndex>(row - 1);
  } else {
    for (TaskIndex task = 0; task < job.tasks().size(); ++task) {
      // An encoded step holds its id as it is, and a look at the bytes is ten times as quick as decoding them.
      const bool is_step = !job.spec().has_sweep() || job.tasks().adder(task);
      if (!is_step || job.tasks().row(task).front().find(id) == std::string_view::npos) continue;
      if (job.tasks().step(task).id() == id) return task;
    }
  }
  throw Error(ErrorCode::unknown_name,
              fmt::format(R"(The job "{}" has no task "{}". List them with: taskbag results {})", job.spec().name(), id,
                          number(job.id())));
}

}  // namespace

JobReader::JobReader(Context& context, Shelf& shelf, store::Logs& logs, const WorkerService& workers)
    : context_(context), shelf_(shelf), logs_(logs), workers_(workers), pace_(context.loop, [this] {
        flush();
        context_.wake();
      }) {}

void JobReader::add_notes(pb::JobSummary& summary) const {
  if (summary.ended() != 0) return;
  const bag::Job& job = *context_.bag().job(JobId{summary.id()});
  if (!dispatch::follows_plan(job))
    workers_.dispatch().ranking().project(context_.bag(), job, context_.ledger.now(), summary);
  for (std::string& note : obstacles(context_.bag(), workers_, job, context_.ledger.now()))
    summary.add_notes(std::move(note));
}

pb::Jobs JobReader::list(const pb::ListJobs& request) {
  pb::Jobs page = shelf_.list(request);
  for (pb::JobSummary& summary : *page.mutable_jobs()) add_notes(summary);
  return page;
}

pb::ResultPage JobReader::results(const pb::ListResults& request) {
  const bag::Job& job = shelf_.job(JobId{request.job()});
  pb::ResultPage page;
  *page.mutable_columns() = job.spec().columns();
  page.set_directory(job.spec().directory());
  if (request.from() == 0) *page.mutable_policies() = job.spec().policies();
  TaskIndex task = request.has_task_id() ? find_task(job, request.task_id()) : request.from();
  const TaskIndex end = request.has_task_id() ? task + 1 : job.tasks().size();
  const std::uint32_t states = request.states() != 0 ? request.states() : ~0U;
  for (std::size_t bytes = 0; task < end && bytes < page_bytes; ++task) {
    if ((states >> static_cast<std::uint32_t>(job.state(task).state) & 1U) == 0) continue;
    pb::ResultPage::Row& row = *page.add_rows();
    *row.mutable_step() = describe_task(job, task, request.with_commands());
    pb::Command& command = *row.mutable_step()->mutable_command();
    command.clear_env();
    if (command.has_http()) command.mutable_http()->clear_headers();
    *row.mutable_result() = job.result(task);
    if (request.with_reasons()) row.set_reason(explain(context_.bag(), workers_, job, task, context_.ledger.now()));
    row.set_policy(job.tasks().policy(task));
    if (request.with_parents()) {
      for (const TaskIndex parent : job.tasks().parents(task)) row.add_parents(parent);
    }
    bytes += row.ByteSizeLong();
    if (page.rows_size() == std::int64_t{request.limit()}) bytes = page_bytes;
  }
  if (task < end) page.set_next(task);
  return page;
}

pb::LogPage JobReader::log(const pb::ReadLog& request) {
  const bag::Job& job = shelf_.job(JobId{request.job()});
  pb::ReadLog located;
  located.set_cursor(request.cursor());
  for (const TaskIndex task : request.tasks()) {
    if (task >= job.tasks().size()) throw Error(ErrorCode::unknown_name, "The job has no such task.");
    const pb::Result result = job.result(task);
    const bool is_kept = result.origin_job() != 0;
    pb::LogSource& source = *located.add_sources();
    source.set_task(task);
    source.set_origin_job(is_kept ? result.origin_job() : request.job());
    source.set_origin_task(is_kept ? result.origin_task() : task);
    source.set_attempt(request.all_attempts()   ? 0
                       : request.attempt() != 0 ? request.attempt()
                                                : std::max(result.attempt(), 1U));
  }
  if (context_.options.node.empty()) return read_sources(logs_, located);

  std::map<std::uint64_t, pb::JobSummary> origins;
  for (pb::LogSource& source : *located.mutable_sources()) {
    const auto [origin, is_new] = origins.try_emplace(source.origin_job());
    if (is_new) origin->second = shelf_.find(JobId{source.origin_job()}).value_or(pb::JobSummary());
    *source.mutable_nodes() = origin->second.log_nodes();
  }
  pb::LogPage page;
  page.mutable_sources()->Swap(located.mutable_sources());
  return page;
}

void JobReader::watch(ClientId client, const pb::Watch& watch) {
  const JobId id{watch.job()};
  shelf_.summary(id);
  watchers_[id][client] = {.wants_tasks = watch.tasks()};
  push(id);
}

void JobReader::disconnect(ClientId client) {
  for (auto job = watchers_.begin(); job != watchers_.end();) {
    job->second.erase(client);
    job = job->second.empty() ? watchers_.erase(job) : std::next(job);
  }
}

void JobReader::notify(const Ledger::Changes& changes, const std::set<JobId>& logged) {
  if (changes.workers) {
    // What holds a job up may have changed.
    for (const auto& [id, watchers] : watchers_) {
      if (context_.bag().job(id) != nullptr) stale_.insert(id);
    }
  }
  for (const JobId id : logged) {
    if (watchers_.contains(id)) stale_.insert(id);
  }
  for (const JobId id : changes.jobs) {
    if (!watchers_.contains(id)) continue;
    stale_.insert(id);
    // A reopened task must be seen as open before it can end again.
    if (context_.bag().ended_jobs().contains(id) || changes.reopened.contains(id)) push(id);
  }
  if (!stale_.empty()) pace_.within(progress_interval);
}

void JobReader::flush() {
  for (const JobId id : std::set(stale_)) push(id);
}

void JobReader::push(JobId id) {
  stale_.erase(id);
  const auto watchers = watchers_.find(id);
  const bag::Job* job = context_.bag().job(id);
  const auto summary = watchers == watchers_.end() ? std::nullopt : shelf_.find(id);
  if (!summary) return;
  pb::Reply reply;
  pb::Progress& progress = *reply.mutable_progress();
  *progress.mutable_job() = *summary;
  add_notes(*progress.mutable_job());
  bag::IdSet all;
  all.add(bag::Range{0, summary->total()});
  const bag::IdSet& ended = job != nullptr ? job->finished_tasks() : all;
  for (auto& [client, watcher] : watchers->second) {
    bag::IdSet reopened = watcher.told_ended;
    reopened.remove(ended);
    watcher.told_ended.remove(reopened);
    // A slow watcher skips to the latest, but the end always reaches it.
    if (context_.switchboard.backlog(client) > 2 * page_bytes && summary->ended() == 0) {
      stale_.insert(id);
      continue;
    }
    progress.clear_ended();
    if (watcher.wants_tasks) {
      bag::IdSet news = ended;
      news.remove(std::exchange(watcher.told_ended, ended));
      bag::append(*progress.mutable_ended(), news);
    }
    context_.switchboard.send(client, reply);
  }
}

}  // namespace taskbag::server
