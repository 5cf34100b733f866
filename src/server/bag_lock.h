#pragma once

#include <filesystem>
#include <optional>

#include "os/file.h"

namespace taskbag::server {

// Whether a bag has ever been opened in this directory.
bool has_bag(const std::filesystem::path& directory);

// Marks the directory as having a real server, for as long as the result lives. Commands then leave the bag to it, even
// before it is ready. Throws `conflict` if there is one already.
os::Fd claim_for_daemon(const std::filesystem::path& directory);
bool has_daemon(const std::filesystem::path& directory);

// The sole right to open the bag in a directory.
class BagLock {
 public:
  // Creates the directory if need be. Empty if another process has the bag open; throws if that is on another host.
  static std::optional<BagLock> take(const std::filesystem::path& directory);

  BagLock(BagLock&&) = default;
  ~BagLock();

  const std::filesystem::path& directory() const { return directory_; }
  // False once the bag has been deleted or moved. Whatever is at its path then belongs to another bag.
  bool is_in_place() const;
  void check_in_place() const;

 private:
  BagLock(std::filesystem::path directory, os::Fd lock) : directory_(std::move(directory)), lock_(std::move(lock)) {}

  std::filesystem::path directory_;
  os::Fd lock_;
};

}  // namespace taskbag::server
