#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>

#include "os/hash.h"
#include "taskbag/units.h"

namespace taskbag::worker {

// Reading up to this much does not hold anything up.
constexpr std::uint64_t quick_bytes = 256 * KiB;

// What stat() says of a path. Two equal stamps nearly always mean equal contents.
struct Stamp {
  enum class Kind { absent, regular, directory, other };

  static Stamp of(const std::string& path);
  static Stamp of_link(const std::string& path);  // Does not follow it.
  bool operator==(const Stamp&) const = default;

  // How long until the file system's clock has moved on, so that a write must change the stamp.
  Duration time_to_tick() const;
  // No change from now on can keep this stamp.
  bool is_settled() const;

  Kind kind = Kind::absent;
  std::pair<std::uint64_t, std::uint64_t> identity;  // Device and inode.
  std::uint64_t size = 0;
  std::int64_t modified = 0;  // Nanoseconds, like the next.
  std::int64_t changed = 0;
};

// Hashes the contents of regular files, and remembers a bounded number of them. Safe across threads.
class FileHashes {
 public:
  std::optional<os::Digest> remembered(const Stamp& stamp);
  // Nothing if the file cannot be read, or no longer has this stamp, or on `stop`.
  std::optional<os::Digest> read(const std::string& path, const Stamp& stamp, const std::stop_token& stop = {});

 private:
  struct Entry {
    Stamp stamp;
    os::Digest hash{};
    std::uint64_t reuses = 0;  // A file of one task is looked up once more, when that ends.
  };

  void remember(const Stamp& stamp, os::Digest hash);

  std::mutex mutex_;
  std::map<decltype(Stamp::identity), Entry> entries_;
};

}  // namespace taskbag::worker
