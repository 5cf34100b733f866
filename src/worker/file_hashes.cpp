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

constexpr std::size_t block_bytes = 128 * KiB;  // Hashes are stored, and depend on this.
constexpr std::size_t most_entries = 8192;
// Some file systems keep times to two seconds. A file that is younger could change again and keep its stamp.
constexpr Duration coarsest_tick = std::chrono::seconds(2);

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

}  // namespace

Stamp Stamp::of(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return {};
  if (!S_ISREG(status.st_mode)) return {.kind = Kind::other};
  return {.kind = Kind::regular,
          .identity = {status.st_dev, status.st_ino},
          .size = static_cast<std::uint64_t>(status.st_size),
          .modified = nanoseconds(status.st_mtim),
          .changed = nanoseconds(status.st_ctim)};
}

std::optional<std::uint64_t> FileHashes::remembered(const Stamp& stamp) {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(stamp.identity);
  if (found == entries_.end() || found->second.stamp != stamp) return std::nullopt;
  ++found->second.reuses;
  return found->second.hash;
}

std::optional<std::uint64_t> FileHashes::read(const std::string& path, const Stamp& stamp,
                                              const std::stop_token& stop) {
  const bool settled = from_micros(stamp.changed / 1000) + coarsest_tick < os::now();
  const os::Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) return std::nullopt;
  std::uint64_t hash = 0;
  std::string block;
  for (std::uint64_t left = stamp.size; left > 0; left -= block.size()) {
    block.resize(std::min<std::uint64_t>(left, block_bytes));
    if (stop.stop_requested() || !read_exactly(file.get(), block)) return std::nullopt;
    hash = os::hash(block, hash);
  }
  if (Stamp::of(path) != stamp) return std::nullopt;
  if (settled) remember(stamp, hash);
  return hash;
}

void FileHashes::remember(const Stamp& stamp, std::uint64_t hash) {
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
