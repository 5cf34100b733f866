#include "worker/file_hashes.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "os/clock.h"
#include "os/file.h"
#include "os/hash.h"

namespace taskbag::worker {

namespace {

constexpr std::size_t block_bytes = 128 * KiB;
constexpr std::size_t most_entries = 8192;
// Some file systems keep times to two seconds. A file that is younger could change again and keep its stamp.
constexpr Duration coarsest_tick = std::chrono::seconds(2);
constexpr Duration finest_tick = std::chrono::milliseconds(20);  // Two of the kernel's longest.

std::int64_t nanoseconds(const timespec& time) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000U +
                                   static_cast<std::uint64_t>(time.tv_nsec));
}

bool read_exactly(int fd, std::string& block) {
  for (std::size_t filled = 0; filled < block.size();) {
    const ssize_t got = ::read(fd, block.data() + filled, block.size() - filled);
    if (got <= 0) return false;
    filled += static_cast<std::size_t>(got);
  }
  return true;
}

Stamp stamp_of(const std::string& path, int flags) {
  using Kind = Stamp::Kind;
  struct stat status{};
  if (::fstatat(AT_FDCWD, path.c_str(), &status, flags) != 0) return {};
  return {.kind = S_ISREG(status.st_mode)   ? Kind::regular
                  : S_ISDIR(status.st_mode) ? Kind::directory
                                            : Kind::other,
          .identity = {status.st_dev, status.st_ino},
          .size = static_cast<std::uint64_t>(status.st_size),
          .modified = nanoseconds(status.st_mtim),
          .changed = nanoseconds(status.st_ctim)};
}

}  // namespace

Stamp Stamp::of(const std::string& path) { return stamp_of(path, 0); }

Stamp Stamp::of_link(const std::string& path) { return stamp_of(path, AT_SYMLINK_NOFOLLOW); }

Duration Stamp::time_to_tick() const {
  const Duration tick = changed % 1'000'000'000 == 0 ? coarsest_tick : finest_tick;
  return std::clamp<Duration>(from_micros(changed / 1000) + tick - os::now(), {}, tick);
}

// A small file is cheap to read again, so it gets a margin for a file server whose clock is behind.
bool Stamp::is_settled() const {
  return size > quick_bytes ? time_to_tick() == Duration{} : from_micros(changed / 1000) + coarsest_tick < os::now();
}

std::optional<os::Digest> FileHashes::remembered(const Stamp& stamp) {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(stamp.identity);
  if (found == entries_.end() || found->second.stamp != stamp) return std::nullopt;
  ++found->second.reuses;
  return found->second.hash;
}

std::optional<os::Digest> FileHashes::read(const std::string& path, const Stamp& stamp, const std::stop_token& stop) {
  const bool settled = stamp.is_settled();
  const os::Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) return std::nullopt;
  os::Digester digester;
  std::string block;
  for (std::uint64_t left = stamp.size; left > 0; left -= block.size()) {
    block.resize(std::min<std::uint64_t>(left, block_bytes));
    if (stop.stop_requested() || !read_exactly(file.get(), block)) return std::nullopt;
    digester.add(block);
  }
  if (Stamp::of(path) != stamp) return std::nullopt;
  const os::Digest hash = digester.digest();
  if (settled) remember(stamp, hash);
  return hash;
}

void FileHashes::remember(const Stamp& stamp, os::Digest hash) {
  const std::scoped_lock lock(mutex_);
  if (entries_.size() >= most_entries) {
    // A large file that every task names must outlast the many that only one names.
    for (auto entry = entries_.begin(); entry != entries_.end();) {
      const bool shared = std::exchange(entry->second.reuses, 0) > 1;
      entry = shared ? std::next(entry) : entries_.erase(entry);
    }
  }
  entries_[stamp.identity] = {.stamp = stamp, .hash = hash};
}

}  // namespace taskbag::worker
