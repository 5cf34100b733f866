#include "server/local_logs.h"

#include "taskbag/units.h"

namespace taskbag::server {

pb::LogPage read_sources(store::Logs& logs, const pb::ReadLog& request) {
  constexpr std::size_t page_bytes = 512 * KiB;
  pb::LogPage page;
  std::size_t bytes = 0;
  std::uint64_t cursor = request.cursor();
  for (const pb::LogSource& source : request.sources()) {
    const auto progress = logs.read(JobId{source.origin_job()}, source.origin_task(), source.attempt(),
                                    std::exchange(cursor, 0), [&](pb::Output& chunk) {
                                      chunk.set_task(source.task());
                                      bytes += chunk.data().size() + sizeof chunk;
                                      *page.add_chunks() = std::move(chunk);
                                      return bytes < page_bytes;
                                    });
    page.set_cursor(progress.cursor);
    if (!progress.at_end) break;
    page.set_complete(page.complete() + 1);
  }
  return page;
}

pb::LogPage LocalLogs::read(const pb::ReadLog& request) {
  pb::LogPage page = read_sources(logs_, request);
  std::uint64_t checked = 0;
  for (const pb::LogSource& source : request.sources()) {
    if (std::exchange(checked, source.origin_job()) == source.origin_job()) continue;
    if (logs_.size(JobId{checked}) == 0) page.set_has_gaps(true);
  }
  return page;
}

void LocalLogs::sweep(const bag::IdSet& forgotten) {
  constexpr std::uint64_t worth_a_listing = 1000;
  if (swept_ && swept_->size() == forgotten.size()) return;
  bag::IdSet news = forgotten;
  if (swept_) news.remove(*swept_);
  if (news.size() >= worth_a_listing) {
    for (const JobId job : logs_.jobs()) {
      if (news.contains(number(job))) logs_.remove(job);
    }
  } else {
    for (const bag::Range range : news.ranges()) {
      for (std::uint64_t job = range.first; job < range.end; ++job) logs_.remove(JobId{job});
    }
  }
  swept_ = forgotten;
}

}  // namespace taskbag::server
