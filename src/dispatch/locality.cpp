#include "dispatch/locality.h"

#include "os/hash.h"

namespace taskbag::dispatch {

namespace {

constexpr std::size_t most_per_worker = 100'000;
constexpr std::size_t most_noted = 500'000;

std::uint64_t key_of(std::string_view directory, std::string_view name) {
  if (name.ends_with('/')) name.remove_suffix(1);
  return os::hash(name, os::hash(directory));
}

}  // namespace

void Locality::gain(ClientId worker, std::uint64_t hash) {
  auto& cache = caches_[worker];
  if (cache.size() >= most_per_worker) cache.clear();
  cache.insert(hash);
}

void Locality::lose(ClientId worker, std::uint64_t hash) {
  if (const auto cache = caches_.find(worker); cache != caches_.end()) cache->second.erase(hash);
}

void Locality::note(std::string_view directory, std::string_view name, Contents contents) {
  if (noted_ >= most_noted) {
    files_.clear();
    noted_ = 0;
  }
  Contents& known = files_[key_of(directory, name)];
  noted_ = noted_ - known.size() + contents.size();
  known = std::move(contents);
}

Locality::Contents Locality::inputs_of(const bag::Job& job, TaskIndex task) const {
  Contents all;
  if (job.spec().has_sweep() && !job.tasks().adder(task)) return all;
  const pb::Step step = job.tasks().step(task);
  const pb::Command& command = step.command();
  for (const std::string& name : command.inputs()) {
    const auto file =
        files_.find(key_of(command.directory().empty() ? job.spec().directory() : command.directory(), name));
    if (file != files_.end()) all.insert(all.end(), file->second.begin(), file->second.end());
  }
  return all;
}

std::uint64_t Locality::bytes_at(ClientId worker, const Contents& contents) const {
  const auto cache = caches_.find(worker);
  if (cache == caches_.end()) return 0;
  std::uint64_t bytes = 0;
  for (const auto& [hash, size] : contents) bytes += cache->second.contains(hash) ? size : 0;
  return bytes;
}

}  // namespace taskbag::dispatch
