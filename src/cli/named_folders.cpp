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
  std::int64_t first = 0;
  std::int64_t last = 0;
};

// In order, and joined across short gaps. In a long one, as before a retry, it was the user who wrote.
std::vector<Span> joined(std::vector<Span> spans) {
  constexpr std::int64_t short_gap = 1'000'000;
  std::ranges::sort(spans, {}, &Span::first);
  std::vector<Span> all;
  for (const Span span : spans) {
    if (all.empty() || span.first > all.back().last + short_gap) all.push_back(span);
    all.back().last = std::max(all.back().last, span.last);
  }
  return all;
}

struct Changes {
  std::int64_t latest = 0;
  bool is_any_within = false;  // Then `latest` is not known.
};

// Adding, removing or renaming a file changes its directory. What cannot be listed counts as changed.
Changes changes_in(const std::string& root, const std::vector<Span>& spans) {
  Changes changes;
  std::set<decltype(Stamp::identity)> listed;
  for (std::vector<fs::path> pending{root}; !pending.empty() && !changes.is_any_within;) {
    const fs::path path = std::move(pending.back());
    pending.pop_back();
    const Stamp stamp = Stamp::of(path);
    const std::int64_t changed = stamp.changed / 1000;
    changes.latest = std::max(changes.latest, changed);
    const auto span = std::ranges::lower_bound(spans, changed, {}, &Span::last);
    changes.is_any_within = span != spans.end() && span->first <= changed;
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
    std::vector<Span> spans;
    for (const TaskIndex task : tasks) {
      const auto result = kept.find(task);
      if (result != kept.end()) spans.push_back({result->second.started(), result->second.ended()});
    }
    if (spans.empty() || holds_home(folder)) continue;
    // One that several tasks name, and that changed while they ran, is where they write. Later ones change it again.
    const Changes changes = changes_in(folder, tasks.size() > 1 ? joined(std::move(spans)) : std::vector<Span>());
    if (changes.is_any_within) continue;
    for (const TaskIndex task : tasks) {
      const auto result = kept.find(task);
      if (result != kept.end() && changes.latest > result->second.ended()) outdated.push_back(task);
    }
  }
  for (const TaskIndex task : outdated) kept.erase(task);
}

}  // namespace taskbag::cli
