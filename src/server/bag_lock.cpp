#include "server/bag_lock.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "os/host.h"
#include "taskbag/error.h"

namespace taskbag::server {

namespace fs = std::filesystem;

namespace {

constexpr std::string_view lock_name = "lock";
constexpr std::string_view daemon_lock_name = "server.lock";
// A symbolic link to the host's name: making one is atomic on NFS, and takes no block of a full disk.
constexpr std::string_view host_name = "host";

void prepare(const fs::path& directory) {
  std::error_code ignored;  // mkdir() below says what is wrong.
  if (directory.has_parent_path()) fs::create_directories(directory.parent_path(), ignored);
  if (::mkdir(directory.c_str(), 0700) == 0) {
    os::sync_directory(directory / "..");
    return;
  }
  struct stat status{};
  if (errno != EEXIST || ::stat((directory / ".").c_str(), &status) != 0) {
    os::throw_errno("Cannot keep a bag in " + directory.string());
  }
  if (status.st_uid == ::geteuid() && (status.st_mode & 077) == 0) return;
  // A directory that holds other things is not ours to close. The bag's own files are private in any case.
  if (status.st_uid == ::geteuid() && fs::is_empty(directory, ignored) && ::chmod(directory.c_str(), 0700) == 0) return;
  if (status.st_uid != ::geteuid() || (status.st_mode & 022) != 0) {
    throw Error(ErrorCode::denied,
                fmt::format("Other users can change {}, so it cannot hold your bag. Name a directory "
                            "of your own with --dir, or close this one with chmod 700.",
                            directory.string()));
  }
}

// Locks and sockets on a network file system may not reach other hosts, so the directory names the one that has it.
void refuse_other_host(const fs::path& directory) {
  std::error_code absent;
  const std::string host = fs::read_symlink(directory / host_name, absent).string();
  if (absent || host == os::host_name()) return;
  throw Error(ErrorCode::conflict,
              fmt::format("The bag in {} is open on the host {}. Run this there. If nothing runs there any more, "
                          "remove {}.",
                          directory.string(), host, (directory / host_name).string()));
}

}  // namespace

bool has_bag(const fs::path& directory) {
  std::error_code ignored;
  return fs::exists(directory / lock_name, ignored);
}

// This is a lock of the open file, which unlike flock() can be tested without being taken.
os::Fd claim_for_daemon(const fs::path& directory) {
  prepare(directory);
  refuse_other_host(directory);
  os::Fd file = os::open_file(directory / daemon_lock_name, O_RDWR | O_CREAT);
  flock lock{.l_type = F_WRLCK};
  if (::fcntl(file.get(), F_OFD_SETLK, &lock) == 0) return file;
  if (errno != EAGAIN && errno != EACCES) os::throw_errno("Cannot lock " + (directory / daemon_lock_name).string());
  throw Error(ErrorCode::conflict, fmt::format("Another server is already running in {}. Use that one, or name another "
                                               "directory with --dir.",
                                               directory.string()));
}

bool has_daemon(const fs::path& directory) {
  const os::Fd file(::open((directory / daemon_lock_name).c_str(), O_RDONLY | O_CLOEXEC));
  flock lock{.l_type = F_RDLCK};
  return file && ::fcntl(file.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

std::optional<BagLock> BagLock::take(const fs::path& directory) {
  prepare(directory);
  refuse_other_host(directory);
  os::Fd lock = os::try_lock(directory / lock_name);
  if (!lock) return std::nullopt;
  if (::symlink(os::host_name().c_str(), (directory / host_name).c_str()) != 0 && errno != EEXIST) {
    os::throw_errno("Cannot write " + (directory / host_name).string());
  }
  refuse_other_host(directory);
  return BagLock(directory, std::move(lock));
}

bool BagLock::is_in_place() const {
  struct stat ours{};
  struct stat named{};
  if (::fstat(lock_.get(), &ours) != 0 || ::stat((directory_ / lock_name).c_str(), &named) != 0) {
    return errno != ENOENT && errno != ENOTDIR && errno != ESTALE;
  }
  return ours.st_dev == named.st_dev && ours.st_ino == named.st_ino;
}

void BagLock::check_in_place() const {
  if (is_in_place()) return;
  throw Error(ErrorCode::system,
              fmt::format("The bag in {} was deleted or moved while it was open, so its server has stopped. Keep the "
                          "bag where nothing cleans up, with --dir.",
                          directory_.string()));
}

BagLock::~BagLock() {
  if (lock_ && is_in_place()) ::unlink((directory_ / host_name).c_str());
}

}  // namespace taskbag::server
