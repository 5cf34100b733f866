#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>

#include <cstdint>
#include <map>
#include <string_view>
#include <tuple>
#include <vector>

#include "bag/job.h"

namespace taskbag::dispatch {

// Which sandboxed workers have which contents, and what the files of jobs held when they were last moved. It is
// bounded, and forgets rather than grows.
class Locality {
 public:
  struct Content {
    std::uint64_t hash = 0;
    std::uint64_t size = 0;
  };
  using Contents = std::vector<Content>;

  void gain(ClientId worker, std::uint64_t hash);
  void lose(ClientId worker, std::uint64_t hash);
  void forget(ClientId worker) { caches_.erase(worker); }
  // A directory has many.
  void note(std::string_view directory, std::string_view name, Contents contents);

  // The worker with room that has most bytes of the task's inputs, or `usual` if none has more than it.
  template <class Filter>
  ClientId nearest(const bag::Job& job, TaskIndex task, ClientId usual, Filter has_room) const {
    if (caches_.empty()) return usual;
    const Contents inputs = inputs_of(job, task);
    if (inputs.empty()) return usual;
    ClientId best = usual;
    std::uint64_t most = bytes_at(usual, inputs);
    for (const auto& [worker, cache] : caches_) {
      const std::uint64_t bytes = has_room(worker) ? bytes_at(worker, inputs) : 0;
      if (bytes > most) std::tie(best, most) = std::pair(worker, bytes);
    }
    return best;
  }

 private:
  Contents inputs_of(const bag::Job& job, TaskIndex task) const;
  std::uint64_t bytes_at(ClientId worker, const Contents& contents) const;

  std::map<ClientId, boost::unordered_flat_set<std::uint64_t>> caches_;
  boost::unordered_flat_map<std::uint64_t, Contents> files_;  // By the hash of the path.
  std::size_t noted_ = 0;
};

}  // namespace taskbag::dispatch
