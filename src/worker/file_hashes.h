#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>

namespace taskbag::worker {

// What stat() says of a path. Two equal stamps nearly always mean equal contents.
struct Stamp {
  enum class Kind { absent, regular, other };

  static Stamp of(const std::string& path);
  bool operator==(const Stamp&) const = default;

  Kind kind = Kind::absent;
  std::pair<std::uint64_t, std::uint64_t> identity;  // Device and inode.
  std::uint64_t size = 0;
  std::int64_t modified = 0;  // Nanoseconds, like the next.
  std::int64_t changed = 0;
};

// Hashes the contents of regular files, and remembers a bounded number of them. Safe across threads.
class FileHashes {
 public:
  std::optional<std::uint64_t> remembered(const Stamp& stamp);
  // Nothing if the file cannot be read, or no longer has this stamp, or on `stop`.
  std::optional<std::uint64_t> read(const std::string& path, const Stamp& stamp, const std::stop_token& stop = {});

 private:
  struct Entry {
    Stamp stamp;
    std::uint64_t hash = 0;
    std::uint64_t reuses = 0;  // A file of one task is looked up once more, when that ends.
  };

  void remember(const Stamp& stamp, std::uint64_t hash);

  std::mutex mutex_;
  std::map<decltype(Stamp::identity), Entry> entries_;
};

}  // namespace taskbag::worker
