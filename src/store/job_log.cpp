#include "store/job_log.h"

#include <fmt/core.h>

#include <algorithm>

#include "taskbag/error.h"

namespace taskbag::store {

JobLog::JobLog(const std::filesystem::path& path) : file_(path) {
  file_.recover([&](const Chunk& chunk) { note(chunk.header.task, chunk.offset); });
}

void JobLog::append(const pb::Output& output) {
  ChunkHeader header{
      .previous = ends_of(output.task()).last,
      .position = output.position(),
      .task = output.task(),
      .attempt = output.attempt(),
      .highest_attempt = output.attempt(),
      .is_stderr = output.is_stderr() ? 1U : 0U,
  };
  if (header.previous != 0) {
    const Chunk last = file_.at(header.previous);
    header.highest_attempt = std::max(header.attempt, last.header.highest_attempt);
    header.position = std::max(header.position, bytes_stored(last, header.attempt));
  }
  const std::uint64_t known = header.position - output.position();
  if (known >= output.data().size()) return;
  note(header.task, file_.append(header, std::string_view(output.data()).substr(known)));
}

// Only output that arrives after a later attempt's has to look further back than the last chunk.
std::uint64_t JobLog::bytes_stored(Chunk last, std::uint32_t attempt) {
  while (last.header.attempt != attempt) {
    if (last.header.highest_attempt < attempt || last.header.previous == 0) return 0;
    last = file_.at(last.header.previous);
  }
  return last.header.position + last.header.size;
}

Logs::Progress JobLog::read(TaskIndex task, std::uint32_t attempt, std::uint64_t cursor, const Logs::Visitor& visit) {
  const Ends ends = ends_of(task);
  if (cursor >= ends.last) return {cursor, true};

  const std::optional<Chunk> passed = file_.find(cursor);
  if (cursor != 0 && (!passed || passed->header.task != task)) {
    throw Error(ErrorCode::bad_input, fmt::format("{} has no output of task {} at byte {}. Read it from the start.",
                                                  file_.path().string(), task, cursor));
  }
  pb::Output output;
  for (Chunk chunk = passed ? file_.after(*passed) : file_.at(ends.first);; chunk = file_.after(chunk)) {
    bool wants_more = true;
    if (attempt == 0 || attempt == chunk.header.attempt) {
      load(chunk, output);
      wants_more = visit(output);
    }
    if (!wants_more || chunk.offset == ends.last) return {chunk.offset, chunk.offset == ends.last};
  }
}

std::uint64_t JobLog::scan(std::uint64_t cursor, std::uint64_t end, pb::Output& output) {
  cursor = std::max(cursor, LogFile::first_chunk());
  if (cursor >= std::min(end, file_.size())) return 0;
  const Chunk chunk = file_.at(cursor);
  load(chunk, output);
  return chunk.end();
}

void JobLog::load(const Chunk& chunk, pb::Output& output) {
  output.set_task(chunk.header.task);
  output.set_attempt(chunk.header.attempt);
  output.set_is_stderr(chunk.header.is_stderr != 0);
  output.set_position(chunk.header.position);
  file_.read_data(chunk, *output.mutable_data());
}

JobLog::Ends JobLog::ends_of(TaskIndex task) const {
  const auto page = pages_.find(task / page_tasks);
  return page == pages_.end() ? Ends{} : page->second[task % page_tasks];
}

void JobLog::note(TaskIndex task, std::uint64_t offset) {
  Ends& ends = pages_[task / page_tasks][task % page_tasks];
  if (ends.first == 0) ends.first = offset;
  ends.last = offset;
}

}  // namespace taskbag::store
