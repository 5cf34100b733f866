#pragma once

#include <cstdint>
#include <map>
#include <stop_token>
#include <string>
#include <vector>

#include "proto/model.pb.h"
#include "worker/file_hashes.h"

namespace taskbag::worker {

// The stamps of a file, or of a directory and all that is in it.
class Tree {
 public:
  explicit Tree(std::string path);

  pb::FileState::Kind kind() const;
  bool is_empty_directory() const { return kind() == pb::FileState::DIRECTORY && entries_.size() == 1; }
  // Any write after time_to_tick() changes it.
  std::uint64_t stamp() const;
  Duration time_to_tick() const;

  // Sets the kind, the size and the stamp, but reads nothing.
  void describe(pb::FileState& state) const;
  // Sets the hash too, if it can be had. That of `known` is taken over if the stamps prove it.
  void read(pb::FileState& state, const pb::FileState& known, FileHashes& hashes, const std::stop_token& stop) const;

 private:
  struct Entry {
    std::string name;  // Empty for the root, and else starting with a slash.
    Stamp stamp;
  };
  struct Listing {
    std::size_t first = 0;  // Among the entries.
    std::size_t end = 0;
  };
  class Hashing;

  Listing list(const std::string& folder);

  std::string path_;
  std::vector<Entry> entries_;  // In an order that depends on their names alone.
  std::map<decltype(Stamp::identity), Listing> listings_;
  bool is_complete_ = true;
};

// Sets the state of an empty directory.
void describe_as_empty(pb::FileState& state);

// False also where that is not known. An output that was an empty directory is a place for others, and stays the same.
bool is_unchanged(const pb::FileState& before, const pb::FileState& now);

}  // namespace taskbag::worker
