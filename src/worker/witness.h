#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <stop_token>
#include <string>

#include "worker/environment.h"
#include "worker/file_hashes.h"
#include "worker/order.h"

namespace taskbag::worker {

// The hashes of a step's command and variables, and the names and roles of its files: the inputs that must exist come
// first. No file is read.
// `likely_outputs` gets the named files that may well be outputs, and are inputs only if the step leaves them alone.
pb::Evidence outline(const std::string& directory, const Words& job_env, const pb::Command& command,
                     std::map<std::string, Stamp>* likely_outputs = nullptr);

// Looks at a step's files before and after one attempt. It may be used on any one thread at a time.
class Witness {
 public:
  Witness(Order order, FileHashes& hashes);

  // Whether the next of the two calls below has little to read, and nothing to wait for.
  bool is_quick() const;
  // Fails the result if an input is not what the tasks before this one left.
  void before(pb::Result& result, const std::stop_token& stop);
  // Gives a result that is ok its evidence, or else fails it for an output that was not written or a changed input.
  void after(pb::Result& result, const std::stop_token& stop);

 private:
  std::string path_of(const std::string& name) const;
  const pb::FileState& expected(int file) const;
  bool is_place(const std::string& output) const;
  void note_old_outputs();
  void read(pb::FileState& file, const pb::FileState& known, const std::stop_token& stop) const;

  Order order_;
  FileHashes& hashes_;
  std::map<std::string, Stamp> likely_outputs_;  // As they were before the attempt.
  pb::Evidence evidence_;
  std::map<std::string, std::uint64_t> old_outputs_;  // The stamps that the attempt must change.
  std::set<std::string> commands_;
  bool has_started_ = false;
};

}  // namespace taskbag::worker
