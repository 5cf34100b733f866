#include "worker/witness.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <thread>

#include "os/spawn.h"
#include "taskbag/limits.h"
#include "worker/contents.h"
#include "worker/fingerprint.h"

namespace taskbag::worker {

namespace {

using File = pb::FileState;

constexpr int quick_files = 64;

bool lists(const Words& names, const std::string& name) { return std::ranges::find(names, name) != names.end(); }

// As a workflow would declare it. What ".." means depends on links, so such a path stays as it is.
std::string name_within(const std::string& directory, const std::string& path) {
  if (!path.starts_with(directory + "/") || path.find("/..") != std::string::npos) return path;
  return std::filesystem::path(path).lexically_normal().lexically_relative(directory).native();
}

// Replacing a link is a write too.
std::uint64_t write_stamp(const Tree& tree, const std::string& path) {
  return mix(tree.stamp(), static_cast<std::uint64_t>(Stamp::of_link(path).changed));
}

// Whether `name` is among the commands, and nothing else there could be meant to write a file.
bool rests_on(const std::set<std::string>& commands, const std::string& name) {
  return commands.contains(name) && std::ranges::all_of(commands, [&](const std::string& other) {
           return other == name || other == "mkdir" || other == "cd" || other == "set";
         });
}

void fail(pb::Result& result, pb::Cause cause, std::string detail) {
  if (result.state() == pb::FAILED) return;
  result.set_state(pb::FAILED);
  result.set_cause(cause);
  result.set_detail(std::move(detail));
}

void spoil(pb::Result& result, const File& input) {
  result.add_spoiled_inputs(input.name());
  if (input.kind() == File::ABSENT) fail(result, pb::MISSING_INPUT, "missing input: " + input.name());
  fail(result, pb::CHANGED_INPUT,
       "changed input: " + input.name() + " is not what its step wrote. A retry makes it again");
}

}  // namespace

pb::Evidence outline(const std::string& directory, const Words& job_env, const pb::Command& command,
                     std::map<std::string, Stamp>* likely_outputs) {
  pb::Evidence evidence;
  std::uint64_t hash = mix(mix(os::hash(directory), static_cast<std::uint64_t>(command.sleep())), command.argv());
  hash = os::hash(command.stderr_file(), os::hash(command.stdout_file(), os::hash(command.stdin_file(), hash)));
  if (command.has_http()) hash = os::hash(command.http().SerializeAsString(), hash);
  std::set<std::string> declared;
  const auto plain = [](const std::string& path) { return std::filesystem::path(path).lexically_normal().native(); };
  const auto add = [&](std::string name, File::Role role) {
    File& file = *evidence.add_files();
    file.set_name(std::move(name));
    file.set_role(role);
  };
  const auto declare = [&](const Words& names, File::Role role) {
    hash = mix(hash, names);
    for (const std::string& name : names) {
      declared.insert(plain(os::path_from(directory, name)));
      add(name, role);
    }
  };
  declare(command.inputs(), File::INPUT);
  declare(command.optional_inputs(), File::INPUT);
  declare(command.outputs(), File::OUTPUT);
  declare(command.optional_outputs(), File::OUTPUT);
  evidence.set_command(hash);
  std::set<std::string> variables;
  for (const auto& [path, use] : named_files(directory, Environment(job_env, command), command, &variables)) {
    if (use == NamedFile::Use::output || declared.contains(plain(path))) continue;
    if (use == NamedFile::Use::likely_output && likely_outputs != nullptr) {
      likely_outputs->emplace(name_within(directory, path), Stamp::of(path));
    }
    add(name_within(directory, path), use == NamedFile::Use::program ? File::PROGRAM : File::NAMED);
  }
  evidence.set_environment(mix(mix(mix_variables(0, job_env), command.env()), variables));
  return evidence;
}

Witness::Witness(Order order, FileHashes& hashes)
    : order_(std::move(order)),
      hashes_(hashes),
      evidence_(outline(order_.directory(), order_.context().env(), order_.command(), &likely_outputs_)) {}

std::string Witness::path_of(const std::string& name) const { return os::path_from(order_.directory(), name); }

const File& Witness::expected(int file) const {
  return file < order_.assignment.expected_size() ? order_.assignment.expected(file) : File::default_instance();
}

bool Witness::is_quick() const {
  if (evidence_.files_size() > quick_files) return false;
  std::uint64_t bytes = 0;
  for (const File& file : evidence_.files()) {
    const Stamp stamp = Stamp::of(path_of(file.name()));
    if (stamp.kind == Stamp::Kind::directory && file.role() <= File::OUTPUT) return false;
    if (file.role() == File::OUTPUT && !has_started_) {
      if (stamp.time_to_tick() > Duration{}) return false;
    } else if (stamp.kind == Stamp::Kind::regular && !hashes_.remembered(stamp)) {
      bytes += stamp.size;
    }
  }
  return bytes <= quick_bytes;
}

void Witness::read(File& file, const File& known, const std::stop_token& stop) const {
  const std::string path = path_of(file.name());
  // A word of a command may name a directory, such as ".", by chance.
  if (file.role() > File::OUTPUT && Stamp::of(path).kind != Stamp::Kind::regular) {
    file.set_kind(File::ABSENT);
    return;
  }
  const Tree tree(path);
  tree.describe(file);
  if (file.size() > quick_bytes) {
    // This makes its stamp a proof, which spares all later reading.
    std::this_thread::sleep_for(tree.time_to_tick());
    tree.describe(file);
    // A step with no outputs runs every time, so it must not cost a reading of all its inputs every time.
    if (order_.command().outputs().empty() && known.hash().empty() && file.stamp() != 0) return;
  }
  tree.read(file, known, hashes_, stop);
}

// A directory that mkdir alone makes is there for others to fill, unless more is made inside it.
bool Witness::is_place(const std::string& output) const {
  return rests_on(commands_, "mkdir") && Stamp::of(path_of(output)).kind == Stamp::Kind::directory &&
         std::ranges::none_of(evidence_.files(), [&](const File& file) {
           return file.role() == File::NAMED && file.name().size() > output.size() + 1 &&
                  file.name().starts_with(output + "/");
         });
}

// An old output stays where it is, since it may be the only copy. One that the step also reads need not change, and
// neither need one of mkdir or rsync, which succeed without a write just where it is right already.
void Witness::note_old_outputs() {
  if (rests_on(commands_, "rsync")) return;
  const pb::Command& command = order_.command();
  std::set<std::string_view> inputs(command.inputs().begin(), command.inputs().end());
  inputs.insert(command.optional_inputs().begin(), command.optional_inputs().end());
  for (const std::string& name : command.outputs()) {
    const Tree tree(path_of(name));
    if (tree.kind() == File::ABSENT || tree.kind() == File::OTHER || tree.is_empty_directory() || inputs.contains(name))
      continue;
    if (tree.kind() == File::DIRECTORY && rests_on(commands_, "mkdir")) continue;
    old_outputs_[name] = write_stamp(tree, path_of(name));
    std::this_thread::sleep_for(std::max(tree.time_to_tick(), Stamp::of_link(path_of(name)).time_to_tick()));
  }
}

void Witness::before(pb::Result& result, const std::stop_token& stop) {
  has_started_ = true;
  if (const pb::Command& command = order_.command(); !command.outputs().empty())
    commands_ = command_names(Environment(order_.context().env(), command), command);
  for (int index = 0; index < evidence_.files_size(); ++index) {
    File& file = *evidence_.mutable_files(index);
    if (file.role() == File::OUTPUT) continue;
    read(file, expected(index), stop);
    if (!expected(index).hash().empty() && !is_unchanged(expected(index), file)) spoil(result, file);
  }
  note_old_outputs();
}

void Witness::after(pb::Result& result, const std::stop_token& stop) {
  for (const auto& [name, stamp] : old_outputs_) {
    if (write_stamp(Tree(path_of(name)), path_of(name)) != stamp) continue;
    fail(result, pb::MISSING_OUTPUT,
         "output not written: " + name + " is left from before. If it is right, have the step touch it");
    return;
  }
  for (int index = 0; index < evidence_.files_size(); ++index) {
    File& file = *evidence_.mutable_files(index);
    if (file.role() == File::OUTPUT && is_place(file.name())) {
      describe_as_empty(file);
    } else if (file.role() == File::OUTPUT) {
      read(file, {}, stop);
    } else if (!expected(index).hash().empty() && file.kind() == File::REGULAR) {
      // An outdated attempt may have written to it meanwhile. But a step may use up its input, as gzip does.
      File now = file;
      read(now, file, stop);
      if (now.kind() != File::ABSENT && !is_unchanged(file, now) && !lists(order_.command().outputs(), file.name()))
        spoil(result, now);
    } else if (const auto old = likely_outputs_.find(file.name()); old != likely_outputs_.end()) {
      if (Stamp::of(path_of(file.name())) != old->second) file.set_role(File::BYPRODUCT);
    } else if (file.role() > File::OUTPUT && file.kind() == File::ABSENT &&
               Stamp::of(path_of(file.name())).kind == Stamp::Kind::regular) {
      file.set_role(File::BYPRODUCT);
    }
  }
  auto& files = *evidence_.mutable_files();
  const auto is_mere_word = [](const File& file) {
    return (file.role() == File::NAMED || file.role() == File::PROGRAM) && file.kind() == File::ABSENT;
  };
  files.erase(std::remove_if(files.begin(), files.end(), is_mere_word), files.end());
  if (result.state() == pb::OK && evidence_.ByteSizeLong() <= limits::evidence_bytes)
    *result.mutable_evidence() = std::move(evidence_);
}

}  // namespace taskbag::worker
