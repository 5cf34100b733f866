#include "cli/reruns.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "os/spawn.h"
#include "os/text.h"
#include "view/layout.h"
#include "worker/contents.h"
#include "worker/witness.h"
#include "workflow/http_call.h"

namespace taskbag::cli {

namespace {

using File = pb::FileState;

constexpr std::size_t most_lines = 8;

std::string change_in_words(const File& file) {
  const std::string_view role = file.role() == File::OUTPUT    ? "output"
                                : file.role() == File::PROGRAM ? "program"
                                                               : "input";
  return fmt::format("{} {}: {}", role, file.kind() == File::ABSENT ? "missing" : "changed", file.name());
}

class Judge {
 public:
  Judge(const bag::Job& job, Kept& last) : job_(job), last_(last), reasons_(job.tasks().size()) {}

  std::vector<std::string> run(bool is_resumed) {
    note_files();
    for (TaskIndex task = 0; task < job_.tasks().size(); ++task) reasons_[task] = own_reason(task, is_resumed);
    spread();
    std::erase_if(last_, [&](const auto& entry) { return !reasons_[entry.first].empty(); });
    return std::move(reasons_);
  }

 private:
  struct SharedFile {
    std::vector<TaskIndex> users;
    std::int64_t last_written = 0;
  };

  const std::string& directory() const { return job_.spec().directory(); }
  std::string id_of(TaskIndex task) const { return job_.tasks().step(task).id(); }

  void note_files() {
    for (TaskIndex task = 0; task < job_.tasks().size(); ++task) {
      const pb::Step step = job_.tasks().step(task);
      const auto& outputs = step.command().outputs();
      outputs_.insert(outputs.begin(), outputs.end());
      for (const std::string& name : step.command().shared_files()) {
        SharedFile& file = shared_[name];
        file.users.push_back(task);
        if (last_.contains(task) && std::ranges::count(outputs, name) > 0)
          file.last_written = std::max(file.last_written, last_.at(task).ended());
      }
    }
  }

  std::string own_reason(TaskIndex task, bool is_resumed) {
    const pb::Step step = job_.tasks().step(task);
    const auto found = last_.find(task);
    if (found == last_.end()) return is_resumed ? "never ran ok" : why_it_runs(step);
    pb::Result& result = found->second;
    if (result.added() > 0) return "it adds tasks";
    if (!result.has_evidence()) return "no record of its files";
    const pb::Evidence now = worker::outline(directory(), job_.spec().env(), step.command());
    if (now.command() != result.evidence().command()) return "command changed";
    if (now.environment() != result.evidence().environment()) return "environment changed";
    if (std::string reason = changed_file(result, !step.command().outputs().empty()); !reason.empty()) return reason;
    if (std::string reason = new_file(result.evidence(), now); !reason.empty()) return reason;
    // A parent may have run in a job that never got as far as this step.
    for (const TaskIndex parent : job_.tasks().parents(task)) {
      if (last_.contains(parent) && last_.at(parent).origin_job() > result.origin_job())
        return "depends on: " + id_of(parent);
    }
    return {};
  }

  // Such as a new match of a pattern, or another program on PATH.
  std::string new_file(const pb::Evidence& before, const pb::Evidence& now) const {
    std::set<std::string_view> known;
    for (const File& file : before.files()) known.insert(file.name());
    for (const File& file : now.files()) {
      if (known.contains(file.name()) || outputs_.contains(file.name())) continue;
      if (worker::Stamp::of(os::path_from(directory(), file.name())).kind != worker::Stamp::Kind::regular) continue;
      return (file.role() == File::PROGRAM ? "program changed: " : "new input: ") + file.name();
    }
    return {};
  }

  // It also renews the stamps of files that were only touched, so that the next run need not read them.
  std::string changed_file(pb::Result& result, bool has_outputs) {
    std::set<std::string_view> written;
    for (const File& file : result.evidence().files()) {
      if (file.role() == File::OUTPUT) written.insert(file.name());
    }
    for (File& file : *result.mutable_evidence()->mutable_files()) {
      // A file that is updated in place counts as it was left, and one with several writers as the last left it.
      const bool is_output = file.role() == File::OUTPUT;
      if (file.role() == File::BYPRODUCT || (!is_output && written.contains(file.name()))) continue;
      const auto shared = shared_.find(file.name());
      if (shared != shared_.end() && (!is_output || result.ended() < shared->second.last_written)) continue;
      const File& now = state_of(file, has_outputs);
      if (!worker::is_unchanged(file, now)) {
        file.set_kind(now.kind());
        return change_in_words(file);
      }
      if (file.hash() == now.hash()) file.set_stamp(now.stamp());
    }
    return {};
  }

  const File& state_of(const File& known, bool needs_hash) {
    const auto [entry, is_new] = states_.try_emplace(known.name());
    if (is_new || (needs_hash && entry->second.hash().empty())) {
      worker::Tree(os::path_from(directory(), known.name()))
          .read(entry->second, needs_hash && known.hash().empty() ? File() : known, hashes_, {});
    }
    return entry->second;
  }

  void spread() {
    std::vector<std::vector<TaskIndex>> children(job_.tasks().size());
    std::vector<TaskIndex> running;
    for (TaskIndex task = 0; task < job_.tasks().size(); ++task) {
      if (!reasons_[task].empty()) {
        running.push_back(task);
        continue;
      }
      for (const TaskIndex parent : job_.tasks().parents(task)) children[parent].push_back(task);
    }
    const auto infect = [&](const std::vector<TaskIndex>& tasks, const std::string& reason) {
      for (const TaskIndex task : tasks) {
        if (!reasons_[task].empty()) continue;
        reasons_[task] = reason;
        running.push_back(task);
      }
    };
    while (!running.empty()) {
      const TaskIndex task = running.back();
      running.pop_back();
      const pb::Step step = job_.tasks().step(task);
      infect(children[task], "depends on: " + step.id());
      // No one step can make such a file again.
      for (const std::string& name : step.command().shared_files())
        infect(std::exchange(shared_[name].users, {}), "shares a file with a step that runs: " + name);
    }
  }

  const bag::Job& job_;
  Kept& last_;
  std::vector<std::string> reasons_;
  std::unordered_set<std::string> outputs_;
  std::unordered_map<std::string, SharedFile> shared_;
  std::unordered_map<std::string, File> states_;
  worker::FileHashes hashes_;
};

}  // namespace

std::vector<std::string> judge_steps(const bag::Job& job, Kept& last, bool is_resumed) {
  return Judge(job, last).run(is_resumed);
}

std::string why_it_runs(const pb::Step& step) {
  if (!step.why_run().empty()) return step.why_run();
  return step.command().outputs().empty() ? "no declared outputs" : "never ran ok";
}

std::string command_in_words(const pb::Command& command) {
  return command.has_http() ? workflow::request_line(command.http()) : shell_line(command.argv());
}

std::string reasons_in_brief(const bag::Job& job, const std::vector<std::string>& reasons) {
  struct Group {
    std::string_view kind;
    TaskIndex first = 0;
    std::uint64_t count = 0;
  };
  std::vector<Group> groups;
  std::uint64_t running = 0;
  for (TaskIndex task = 0; task < reasons.size(); ++task) {
    if (reasons[task].empty()) continue;
    const std::string_view kind = std::string_view(reasons[task]).substr(0, reasons[task].find(": "));
    auto group = std::ranges::find(groups, kind, &Group::kind);
    if (group == groups.end()) group = groups.insert(group, {kind, task});
    ++group->count;
    ++running;
  }
  std::string text = fmt::format("{}: {} to run, {} up to date.\n", job.spec().name(), os::counted(running, "step"),
                                 os::with_commas(reasons.size() - running));
  groups.resize(std::min(groups.size(), most_lines));
  for (const auto& [kind, first, count] : groups) {
    text += fmt::format("  {}: {}{}\n", printable(job.tasks().step(first).id()), printable(reasons[first]),
                        count > 1 ? fmt::format(" (and {} more like it)", os::with_commas(count - 1)) : "");
  }
  return text;
}

}  // namespace taskbag::cli
