#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "proto/model.pb.h"
#include "worker/environment.h"
#include "worker/file_hashes.h"
#include "worker/named_files.h"

namespace taskbag::worker {

// These fold more into a hash.
std::uint64_t mix(std::uint64_t hash, std::uint64_t number);
std::uint64_t mix(std::uint64_t hash, const Words& words);
std::uint64_t mix(std::uint64_t hash, const std::set<std::string>& words);
// PATH differs from one login to the next, and counts only through the program that it finds.
std::uint64_t mix_variables(std::uint64_t hash, const Words& variables);

// A fingerprint sums up what a task's result depends on: its arguments, its directory, the variables that it was
// given or mentions, and the contents of its program and of the files that it names. A result still holds if the
// fingerprint is the same now as when the task ended. 0 means "unknown", and matches nothing. Safe across threads.
class Fingerprints {
 public:
  // `folders` gets the directories that it may read, of which the fingerprint holds only the identity.
  std::uint64_t of(const std::string& directory, const Words& job_env, const pb::Command& command,
                   std::vector<std::string>* folders = nullptr);

  // How things stood before a task ran.
  struct Start {
    struct File {
      NamedFile name;
      Stamp stamp;                     // An output counts as absent.
      std::optional<os::Digest> hash;  // Unless it would have been slow to find.
    };

    std::uint64_t command = 0;
    std::vector<File> files;
  };
  Start start(const std::string& directory, const Words& job_env, const pb::Command& command);

  // What of() would give, now that the task has ended. But it is 0 if a file has changed since `start` and is not
  // marked as an output, because the task may have read what was there before.
  std::uint64_t finish(const Start& start, const std::stop_token& stop = {});
  // The same, unless that takes reading more than a little.
  std::optional<std::uint64_t> finish_if_quick(const Start& start);

 private:
  std::optional<std::uint64_t> finish_within(const Start& start, std::uint64_t bytes, const std::stop_token& stop,
                                             std::vector<std::string>* folders = nullptr);

  FileHashes hashes_;
};

}  // namespace taskbag::worker
