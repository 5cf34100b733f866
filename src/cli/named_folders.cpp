#include "cli/named_folders.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "worker/file_hashes.h"

namespace taskbag::cli {

namespace {

namespace fs = std::filesystem;
using worker::Stamp;

// From a task's start to its end, in microseconds.
struct Span {
  std::int64_t first = INT64_MAX;
  std::int64_t last = 0;
};

struct Changes {
  std::int64_t latest = 0;
  bool is_any_within = false;  // Then `latest` is not known.
};

// Adding, removing or renaming a file changes its directory. What cannot be listed counts as changed.
Changes changes_in(const std::string& root, Span span) {
  Changes changes;
  std::set<decltype(Stamp::identity)> listed;
  for (std::vector<fs::path> pending{root}; !pending.empty() && !changes.is_any_within;) {
    const fs::path path = std::move(pending.back());
    pending.pop_back();
    const Stamp stamp = Stamp::of(path);
    const std::int64_t changed = stamp.changed / 1000;
    changes.latest = std::max(changes.latest, changed);
    changes.is_any_within = changed >= span.first && changed <= span.last;
    if (stamp.kind != Stamp::Kind::directory || !listed.insert(stamp.identity).second) continue;
    std::error_code error;
    for (fs::directory_iterator entry(path, error), end; !error && entry != end; entry.increment(error)) {
      pending.push_back(entry->path());
    }
    if (error) changes.latest = INT64_MAX;
  }
  return changes;
}

}  // namespace

NamedFolders::NamedFolders(const std::string& home) {
  std::error_code error;
  home_ = fs::weakly_canonical(home, error) / "";
}

void NamedFolders::add(TaskIndex task, const std::vector<std::string>& folders) {
  for (const std::string& folder : folders) users_[folder].push_back(task);
}

// Such as "." or "/", which a word may well mean by chance.
bool NamedFolders::holds_home(const std::string& folder) const {
  std::error_code error;
  return home_.starts_with((fs::weakly_canonical(folder, error) / "").native());
}

void NamedFolders::drop_outdated(Kept& kept) const {
  std::vector<TaskIndex> outdated;
  for (const auto& [folder, tasks] : users_) {
    Span span;
    for (const TaskIndex task : tasks) {
      const auto result = kept.find(task);
      if (result == kept.end()) continue;
      span = {std::min(span.first, result->second.started()), std::max(span.last, result->second.ended())};
    }
    if (span.last == 0 || holds_home(folder)) continue;
    // One that several tasks name, and that changed while they ran, is where they write. Later ones change it again.
    const Changes changes = changes_in(folder, tasks.size() > 1 ? span : Span());
    if (!changes.is_any_within && changes.latest > span.last)
      outdated.insert(outdated.end(), tasks.begin(), tasks.end());
  }
  for (const TaskIndex task : outdated) kept.erase(task);
}

}  // namespace taskbag::cli
