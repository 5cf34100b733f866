#include "server/lineage.h"

#include <map>

#include "taskbag/limits.h"

namespace taskbag::server {

namespace {

constexpr std::size_t bytes_per_expectation = 40;

template <class Visitor>
void for_each_output_before(const bag::Job& job, TaskIndex task, Visitor visit) {
  for (const TaskIndex parent : job.tasks().parents(task)) {
    pb::Result result = job.result(parent);
    for (pb::FileState& file : *result.mutable_evidence()->mutable_files()) {
      if (file.role() == pb::FileState::OUTPUT && result.state() == pb::OK) visit(parent, file);
    }
  }
}

}  // namespace

void expect_inputs(const bag::Job& job, TaskIndex task, pb::Assignment& assignment) {
  const pb::Command& command = assignment.command();
  if (command.inputs().empty() || job.tasks().parents(task).empty()) return;
  std::map<std::string_view, pb::FileState*> wanted;
  for (const std::string& input : command.inputs()) {
    if (wanted.size() >= limits::evidence_bytes / bytes_per_expectation) break;
    wanted.emplace(input, assignment.add_expected());
  }
  // Another of their writers may have come since.
  for (const std::string& shared : command.shared_files()) wanted.erase(shared);
  // A directory that this task or one before it writes into cannot be as its maker left it.
  const auto excuse_directories_of = [&](std::string_view path) {
    for (std::size_t slash = path.find('/'); slash != std::string_view::npos; slash = path.find('/', slash + 1)) {
      if (const auto directory = wanted.extract(path.substr(0, slash))) directory.mapped()->Clear();
    }
  };
  for (const std::string& output : command.outputs()) excuse_directories_of(output);
  for_each_output_before(job, task, [&](TaskIndex, pb::FileState& output) {
    excuse_directories_of(output.name());
    const auto input = wanted.find(output.name());
    if (input == wanted.end()) return;
    output.clear_name();
    *input->second = std::move(output);
  });
}

std::set<TaskIndex> writers_of_spoiled_inputs(const bag::Job& job, const pb::Result& result) {
  std::set<TaskIndex> writers;
  const std::set<std::string_view> spoiled(result.spoiled_inputs().begin(), result.spoiled_inputs().end());
  if (spoiled.empty()) return writers;
  for_each_output_before(job, result.task(), [&](TaskIndex parent, const pb::FileState& output) {
    if (spoiled.contains(output.name())) writers.insert(parent);
  });
  return writers;
}

std::set<TaskIndex> writers_of_spoiled_files(const bag::Job& job) {
  std::set<TaskIndex> writers;
  for (TaskIndex task = 0; task < job.tasks().size(); ++task) {
    if (job.state(task).state == pb::FAILED) writers.merge(writers_of_spoiled_inputs(job, job.result(task)));
  }
  return writers;
}

}  // namespace taskbag::server
