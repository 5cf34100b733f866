#pragma once

#include <atomic>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "sandbox/folder.h"
#include "worker/fingerprint.h"

namespace taskbag::sandbox {

// What a server remembers of files that have not changed. Safe across threads.
struct KnownFiles {
  worker::FileHashes hashes;
  worker::Fingerprints fingerprints;
};

// The server's side of one attempt: the files that it may read and write in its job's directory. It blocks.
class Home {
 public:
  struct Task {
    pb::Attempt attempt;
    std::string directory;
    worker::Words env;
    pb::Command command;
    bool is_row = false;
  };

  Home(Task task, std::string bag_directory, KnownFiles& known);
  // Removes the outputs that were not committed.
  ~Home();

  // A refusal is a reply too.
  pb::FileReply answer(const pb::FileRequest& request, const std::stop_token& stop);

  // These two are safe from any thread.
  const Task& task() const { return task_; }
  void end_lease() { is_held_ = false; }

 private:
  struct Draft {
    pb::FileEntry file;
    os::Fd fd;
    os::Digester digester;
    std::uint64_t size = 0;
  };

  const Folder& folder();
  const std::set<std::string>& readable();
  void list(pb::FileReply& reply, const std::stop_token& stop);
  void read(const pb::FileRequest::Read& read, pb::FileReply& reply);
  void write(const pb::FileRequest::Write& write);
  void start_draft(const pb::FileEntry& file);
  void commit(pb::FileReply& reply, const std::stop_token& stop);
  void discard();
  std::string incoming() const;
  std::string draft_path(std::size_t index) const;

  Task task_;
  std::string bag_directory_;
  KnownFiles& known_;
  std::atomic<bool> is_held_ = true;
  std::uint64_t id_;  // An earlier connection may still be clearing away its drafts for the same attempt.
  std::optional<Folder> folder_;
  std::optional<std::set<std::string>> readable_;
  std::set<std::string> writable_;
  std::optional<Draft> draft_;
  std::vector<pb::FileEntry> received_;
};

}  // namespace taskbag::sandbox
