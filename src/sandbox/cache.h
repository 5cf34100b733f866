#pragma once

#include <condition_variable>
#include <filesystem>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <set>
#include <stop_token>
#include <string>

#include "os/file.h"
#include "proto/files.pb.h"
#include "worker/file_hashes.h"

namespace taskbag::sandbox {

// What a hash is called in reports.
std::uint64_t short_hash(const std::string& hash);

// Files by the hashes of their contents, within a size. One task at a time borrows a file itself, as a hard link, and
// any others get checked copies. A file that its borrower has touched is dropped. Safe across threads.
class Cache {
 public:
  // Writes the file's contents, or throws.
  using Fetch = std::function<void(const os::Fd&)>;

  // What an earlier worker left is checked when it is first used.
  Cache(std::filesystem::path directory, std::uint64_t limit);

  // Puts the file at `path`. Of several who want the same contents, only one fetches them.
  void provide(const pb::FileEntry& file, const std::string& path, const Fetch& fetch, const std::stop_token& stop);
  // Keeps the file at `path` too, if it fits. It counts as borrowed.
  void adopt(const pb::FileEntry& file, const std::string& path);
  // Ends the loan to `path`, if there is one, and removes that name.
  void take_back(const std::string& hash, const std::string& path);

  // What it has gained and lost since the last call.
  void describe_changes(pb::Report& report);
  void count_all_as_gained();

 private:
  struct Item {
    std::uint64_t size = 0;
    worker::Stamp trusted;  // While it has this, it need not be read to be checked.
    std::string borrower;
    std::list<std::string>::iterator age;
  };

  std::string path_for(const std::string& hash) const;
  bool lend(const pb::FileEntry& file, const std::string& path);
  bool copy(const pb::FileEntry& file, const os::Fd& target, const std::stop_token& stop);
  // These two need the lock.
  Item& insert(const std::string& hash, std::uint64_t size);
  void drop(const std::string& hash);

  std::filesystem::path directory_;
  std::uint64_t limit_;
  std::mutex mutex_;
  std::condition_variable_any freed_;
  std::set<std::string> in_hand_;  // Some thread is providing these.
  std::map<std::string, Item> items_;
  std::list<std::string> ages_;  // The least recently used is first.
  std::uint64_t bytes_ = 0;
  std::map<std::uint64_t, bool> changes_;  // True for a gain.
};

}  // namespace taskbag::sandbox
