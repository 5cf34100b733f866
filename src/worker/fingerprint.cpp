#include "worker/fingerprint.h"

#include <boost/endian/conversion.hpp>

#include <algorithm>
#include <array>
#include <limits>

#include "os/hash.h"
#include "taskbag/units.h"

namespace taskbag::worker {

std::uint64_t mix(std::uint64_t hash, std::uint64_t number) {
  std::array<char, sizeof number> bytes{};
  boost::endian::store_little_u64(reinterpret_cast<unsigned char*>(bytes.data()), number);
  return os::hash({bytes.data(), bytes.size()}, hash);
}

std::uint64_t mix(std::uint64_t hash, const Words& words) {
  for (const std::string& word : words) hash = os::hash(word, hash);
  return mix(hash, static_cast<std::uint64_t>(words.size()));
}

std::uint64_t mix(std::uint64_t hash, const std::set<std::string>& words) {
  for (const std::string& word : words) hash = os::hash(word, hash);
  return hash;
}

std::uint64_t mix_variables(std::uint64_t hash, const Words& variables) {
  for (const std::string& entry : variables) {
    if (!entry.starts_with("PATH=")) hash = os::hash(entry, hash);
  }
  return hash;
}

namespace {

constexpr std::uint64_t unknown = 0;
constexpr std::uint64_t all_bytes = std::numeric_limits<std::uint64_t>::max();

Fingerprints::Start list_files(const std::string& directory, const Words& job_env, const pb::Command& command) {
  Fingerprints::Start start{.command =
                                mix(mix(mix_variables(os::hash(directory), job_env), command.env()), command.argv())};
  std::set<std::string> variables;
  for (NamedFile& name : named_files(directory, Environment(job_env, command), command, &variables)) {
    start.files.push_back({.name = std::move(name)});
  }
  start.command = mix(start.command, variables);
  return start;
}

bool changed_under_the_task(const Fingerprints::Start::File& before, const Stamp& stamp,
                            std::optional<os::Digest> hash) {
  if (before.stamp.kind != Stamp::Kind::regular) return false;
  // A task may use up its input, as gzip does, and could not be run again.
  if (stamp.kind != Stamp::Kind::regular) return before.name.use == NamedFile::Use::program;
  return before.hash ? before.hash != hash : before.stamp != stamp;
}

}  // namespace

std::uint64_t Fingerprints::of(const std::string& directory, const Words& job_env, const pb::Command& command,
                               std::vector<std::string>* folders) {
  return finish_within(list_files(directory, job_env, command), all_bytes, {}, folders).value_or(unknown);
}

Fingerprints::Start Fingerprints::start(const std::string& directory, const Words& job_env,
                                        const pb::Command& command) {
  Start start = list_files(directory, job_env, command);
  std::uint64_t bytes = quick_bytes;
  for (Start::File& file : start.files) {
    if (file.name.use == NamedFile::Use::output || file.name.use == NamedFile::Use::likely_output) continue;
    file.stamp = Stamp::of(file.name.path);
    if (file.stamp.kind != Stamp::Kind::regular) continue;
    file.hash = hashes_.remembered(file.stamp);
    if (file.hash || file.stamp.size > bytes) continue;
    bytes -= file.stamp.size;
    file.hash = hashes_.read(file.name.path, file.stamp);
  }
  return start;
}

std::uint64_t Fingerprints::finish(const Start& start, const std::stop_token& stop) {
  return finish_within(start, all_bytes, stop).value_or(unknown);
}

std::optional<std::uint64_t> Fingerprints::finish_if_quick(const Start& start) {
  return finish_within(start, quick_bytes, {});
}

std::optional<std::uint64_t> Fingerprints::finish_within(const Start& start, std::uint64_t bytes,
                                                         const std::stop_token& stop,
                                                         std::vector<std::string>* folders) {
  std::uint64_t fingerprint = start.command;
  for (const Start::File& file : start.files) {
    const Stamp stamp = Stamp::of(file.name.path);
    std::optional<os::Digest> hash = stamp.kind == Stamp::Kind::regular ? hashes_.remembered(stamp) : os::Digest{};
    if (!hash) {
      if (stamp.size > bytes) return std::nullopt;
      bytes -= stamp.size;
      hash = hashes_.read(file.name.path, stamp, stop);
    }
    if (!hash || changed_under_the_task(file, stamp, hash)) return unknown;
    fingerprint = os::hash({hash->data(), hash->size()}, mix(fingerprint, static_cast<std::uint64_t>(stamp.kind)));
    if (stamp.kind != Stamp::Kind::directory || file.name.use != NamedFile::Use::unknown) continue;
    // Renaming a parent puts another directory in this place, and changes none of its times.
    fingerprint = mix(fingerprint, stamp.identity.second);
    if (folders != nullptr) folders->push_back(file.name.path);
  }
  return std::max<std::uint64_t>(fingerprint, 1);
}

}  // namespace taskbag::worker
