#pragma once

#include <map>
#include <stop_token>
#include <string>

#include "sandbox/cache.h"
#include "sandbox/file_line.h"

namespace taskbag::sandbox {

// Also what a task has made read-only.
void remove_tree(const std::filesystem::path& directory);

// The directory of one attempt on a sandboxed worker. It blocks, and may be used on any one thread at a time.
// Transfers outlast connections. Whatever else stops one is thrown.
class Workspace {
 public:
  Workspace(std::string directory, const pb::JobContext& job, pb::Assignment assignment, Cache& cache);

  void fetch_inputs(FileLine& line, const std::stop_token& stop);
  // For a result that is ok. Afterwards it describes the files as they are in the job's directory.
  void deliver_outputs(pb::Result& result, FileLine& line, const std::stop_token& stop);
  void clear();

  const std::string& directory() const { return directory_; }
  const pb::Assignment& assignment() const { return assignment_; }

 private:
  struct Placed {
    std::string hash;  // Empty for a directory.
    worker::Stamp stamp;
  };

  std::string path_to(const std::string& name) const { return directory_ + "/" + name; }
  pb::FileRequest request() const;
  void place(const pb::FileEntry& file, FileLine& line, const std::stop_token& stop);
  void download(const pb::FileEntry& file, const os::Fd& target, FileLine& line, const std::stop_token& stop) const;
  pb::FileReply upload(const std::vector<std::string>& outputs, FileLine& line, const std::stop_token& stop) const;
  std::optional<std::string> first_change() const;
  void translate(pb::Result& result, const pb::FileReply& committed) const;

  std::string directory_;
  pb::JobContext job_;
  pb::Assignment assignment_;
  Cache& cache_;
  std::map<std::string, Placed> placed_;
  std::uint64_t fingerprint_ = 0;
};

}  // namespace taskbag::sandbox
