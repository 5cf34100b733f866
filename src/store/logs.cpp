#include "store/logs.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <iterator>
#include <list>
#include <unordered_map>

#include "os/file.h"
#include "store/job_log.h"
#include "taskbag/error.h"
#include "taskbag/units.h"

namespace taskbag::store {
namespace {

// Opening a file again is cheap and scanning it again is not, so far more logs stay indexed than open.
constexpr std::size_t most_open = 16;
constexpr std::size_t most_indexed = 4096;
constexpr std::size_t most_index_bytes = 64 * MiB;

}  // namespace

struct Logs::State {
  struct Entry {
    Entry(JobId id, const std::filesystem::path& path) : job(id), log(path) {}

    JobId job;
    JobLog log;
    std::size_t counted = 0;  // Its share of `index_bytes`.
  };

  std::filesystem::path directory;
  std::list<Entry> recent;  // Most recently used first.
  std::unordered_map<JobId, std::list<Entry>::iterator> by_job;
  std::size_t index_bytes = 0;

  std::filesystem::path path_of(JobId job) const { return directory / fmt::format("{}.log", number(job)); }

  JobLog& use(JobId job) {
    if (!recent.empty()) {
      Entry& latest = recent.front();
      if (latest.job == job) return latest.log;
      index_bytes += latest.log.memory() - latest.counted;
      latest.counted = latest.log.memory();
    }
    if (const auto known = by_job.find(job); known != by_job.end()) {
      recent.splice(recent.begin(), recent, known->second);
    } else {
      recent.emplace_front(job, path_of(job));
      by_job.emplace(job, recent.begin());
    }
    if (recent.size() > most_open) std::next(recent.begin(), most_open)->log.file().close();
    // Two huge jobs that run side by side must not keep pushing each other out.
    while (recent.size() > most_indexed || (index_bytes > most_index_bytes && recent.size() > 2))
      drop(recent.back().job);
    return recent.front().log;
  }

  void drop(JobId job) {
    const auto known = by_job.find(job);
    if (known == by_job.end()) return;
    index_bytes -= known->second->counted;
    recent.erase(known->second);
    by_job.erase(known);
  }

  // After an error the file is scanned afresh, since the user may have restored or deleted it.
  template <class Work>
  auto with_log(JobId job, const Work& work) {
    try {
      return work(use(job));
    } catch (const Error& error) {
      if (error.code() == ErrorCode::system) drop(job);
      throw;
    }
  }
};

Logs::Logs(const std::filesystem::path& directory) : state_(std::make_unique<State>()) {
  state_->directory = directory / "logs";
}

Logs::~Logs() = default;

void Logs::append(JobId job, const pb::Output& output) {
  state_->with_log(job, [&](JobLog& log) { log.append(output); });
}

Logs::Progress Logs::read(JobId job, TaskIndex task, std::uint32_t attempt, std::uint64_t cursor,
                          const Visitor& visit) {
  return state_->with_log(job, [&](JobLog& log) { return log.read(task, attempt, cursor, visit); });
}

std::uint64_t Logs::scan(JobId job, std::uint64_t cursor, std::uint64_t end, pb::Output& output) {
  return state_->with_log(job, [&](JobLog& log) { return log.scan(cursor, end, output); });
}

std::uint64_t Logs::size(JobId job) const {
  std::error_code error;
  const std::uint64_t size = std::filesystem::file_size(state_->path_of(job), error);
  return error ? 0 : size;
}

std::vector<JobId> Logs::jobs() const {
  std::vector<JobId> jobs;
  std::error_code none_yet;
  for (const auto& entry : std::filesystem::directory_iterator(state_->directory, none_yet)) {
    const JobId job{std::strtoull(entry.path().filename().c_str(), nullptr, 10)};
    if (entry.path() == state_->path_of(job)) jobs.push_back(job);
  }
  return jobs;
}

void Logs::remove(JobId job) {
  state_->drop(job);
  const std::filesystem::path path = state_->path_of(job);
  if (::unlink(path.c_str()) != 0 && errno != ENOENT) os::throw_errno("Cannot remove " + path.string());
}

}  // namespace taskbag::store
