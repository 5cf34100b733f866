#include "sandbox/cache.h"

#include <boost/algorithm/hex.hpp>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "os/clock.h"
#include "sandbox/folder.h"
#include "sandbox/limits.h"
#include "taskbag/error.h"

namespace taskbag::sandbox {

namespace {

namespace fs = std::filesystem;
using worker::Stamp;

constexpr std::uint64_t least_room = 4 * KiB;  // What a small file takes on a disk. It bounds their number too.

// The time is put in the past, so that a write must change it.
void dress(const pb::FileEntry& file, const std::string& path) {
  constexpr std::int64_t second = 1'000'000'000;
  const std::int64_t time = std::clamp<std::int64_t>(file.modified(), 0, to_micros(os::now()) * 1000 - 2 * second);
  const timespec modified{.tv_sec = time / second, .tv_nsec = time % second};
  if (::chmod(path.c_str(), file.is_executable() ? 0755 : 0644) != 0 ||
      ::utimensat(AT_FDCWD, path.c_str(), std::array{modified, modified}.data(), 0) != 0) {
    os::throw_errno("Cannot prepare " + path);
  }
}

}  // namespace

std::uint64_t short_hash(const std::string& hash) {
  std::uint64_t number = 0;
  for (const char byte : hash.substr(0, sizeof number)) number = number << 8U | static_cast<unsigned char>(byte);
  return number;
}

Cache::Cache(fs::path directory, std::uint64_t limit) : directory_(std::move(directory)), limit_(limit) {
  fs::create_directories(directory_);
  std::multimap<std::int64_t, std::pair<std::string, std::uint64_t>> by_last_use;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory_)) {
    const std::string name = entry.path().filename();
    const Stamp stamp = Stamp::of_link(entry.path());
    if (name.size() != 2 * sizeof(os::Digest) || name.find_first_not_of("0123456789abcdef") != std::string::npos ||
        stamp.kind != Stamp::Kind::regular) {
      continue;
    }
    by_last_use.emplace(stamp.changed, std::pair(boost::algorithm::unhex(name), stamp.size));
  }
  for (const auto& [time, file] : by_last_use) {
    const auto& [hash, size] = file;
    if (std::max(size, least_room) <= limit_) {
      insert(hash, size);
    } else {
      fs::remove(path_for(hash));
    }
  }
}

std::string Cache::path_for(const std::string& hash) const { return directory_ / boost::algorithm::hex_lower(hash); }

void Cache::provide(const pb::FileEntry& file, const std::string& path, const Fetch& fetch,
                    const std::stop_token& stop) {
  if (std::unique_lock lock(mutex_); !freed_.wait(lock, stop, [&] { return in_hand_.insert(file.hash()).second; })) {
    throw Error(ErrorCode::expired, "The task was called off.");
  }
  const auto let_go = [&](Cache*) {
    const std::scoped_lock lock(mutex_);
    in_hand_.erase(file.hash());
    freed_.notify_all();
  };
  const std::unique_ptr<Cache, decltype(let_go)> in_hand(this, let_go);
  if (lend(file, path)) return;
  if (copy(file, os::open_file(path, O_WRONLY | O_CREAT | O_EXCL), stop)) return dress(file, path);
  fetch(os::open_file(path, O_WRONLY | O_TRUNC));
  dress(file, path);
  adopt(file, path);
}

bool Cache::lend(const pb::FileEntry& file, const std::string& path) {
  const std::scoped_lock lock(mutex_);
  const auto found = items_.find(file.hash());
  if (found == items_.end()) return false;
  Item& item = found->second;
  ages_.splice(ages_.end(), ages_, item.age);
  const std::string own = path_for(file.hash());
  if (!item.borrower.empty() || Stamp::of(own) != item.trusted || ::link(own.c_str(), path.c_str()) != 0) return false;
  dress(file, path);
  item.borrower = path;
  item.trusted = Stamp::of(own);
  return true;
}

bool Cache::copy(const pb::FileEntry& file, const os::Fd& target, const std::stop_token& stop) {
  const os::Fd source(::open(path_for(file.hash()).c_str(), O_RDONLY | O_CLOEXEC));
  const Stamp stamp = Stamp::of(path_of(source));
  os::Digester digester;
  std::string block(std::min<std::uint64_t>(block_bytes, file.size()), '\0');
  for (ssize_t got = 0; stamp.size == file.size() && (got = ::read(source.get(), block.data(), block.size())) > 0;) {
    if (stop.stop_requested()) throw Error(ErrorCode::expired, "The task was called off.");
    const std::string_view bytes(block.data(), static_cast<std::size_t>(got));
    digester.add(bytes);
    os::write_all(target.get(), bytes, file.name());
  }
  const bool is_right = source && bytes_of(digester.digest()) == file.hash();
  const std::scoped_lock lock(mutex_);
  const auto found = items_.find(file.hash());
  if (found == items_.end()) return is_right;
  if (!is_right) {
    drop(file.hash());
  } else if (found->second.borrower.empty()) {
    found->second.trusted = stamp;
  }
  return is_right;
}

void Cache::adopt(const pb::FileEntry& file, const std::string& path) {
  const std::scoped_lock lock(mutex_);
  if (items_.contains(file.hash()) || std::max(file.size(), least_room) > limit_) return;
  const std::string own = path_for(file.hash());
  if (::link(path.c_str(), own.c_str()) != 0) return;
  Item& item = insert(file.hash(), file.size());
  item.borrower = path;
  item.trusted = Stamp::of(own);
}

void Cache::take_back(const std::string& hash, const std::string& path) {
  const std::scoped_lock lock(mutex_);
  const auto found = items_.find(hash);
  if (found == items_.end() || found->second.borrower != path) return;
  if (Stamp::of_link(path) != found->second.trusted || ::unlink(path.c_str()) != 0) return drop(hash);
  found->second.borrower.clear();
  found->second.trusted = Stamp::of(path_for(hash));
}

Cache::Item& Cache::insert(const std::string& hash, std::uint64_t size) {
  size = std::max(size, least_room);
  while (bytes_ + size > limit_) drop(ages_.front());
  bytes_ += size;
  changes_[short_hash(hash)] = true;
  return items_[hash] = {.size = size, .age = ages_.insert(ages_.end(), hash)};
}

void Cache::drop(const std::string& hash) {
  ::unlink(path_for(hash).c_str());
  changes_[short_hash(hash)] = false;
  const auto item = items_.extract(hash);
  bytes_ -= item.mapped().size;
  ages_.erase(item.mapped().age);
}

void Cache::describe_changes(pb::Report& report) {
  const std::scoped_lock lock(mutex_);
  for (std::size_t told = 0; !changes_.empty() && told < most_files; ++told) {
    const auto change = changes_.extract(changes_.begin());
    change.mapped() ? report.add_cached(change.key()) : report.add_evicted(change.key());
  }
}

void Cache::count_all_as_gained() {
  const std::scoped_lock lock(mutex_);
  for (const std::string& hash : ages_) changes_[short_hash(hash)] = true;
}

}  // namespace taskbag::sandbox
