#include "journal/ballast.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "os/file.h"
#include "taskbag/units.h"

namespace taskbag::journal {
namespace {

// A file system that does not tell its size is taken to be large.
std::filesystem::space_info space_around(const std::filesystem::path& file) {
  std::error_code error;
  const auto space = std::filesystem::space(file.parent_path(), error);
  return error || space.capacity == 0 ? std::filesystem::space_info{GiB, GiB, GiB} : space;
}

std::uint64_t largest_file() {
  rlimit limit{};
  return ::getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

}  // namespace

Ballast::Ballast(std::filesystem::path path)
    : path_(std::move(path)),
      size_(std::min<std::uint64_t>({8 * MiB, space_around(path_).capacity / 4, largest_file()})) {
  std::error_code error;
  held_ = std::filesystem::file_size(path_, error) >= size_ && !error;
}

void Ballast::take() {
  if (held_) return;
  release();  // What a crash left of it.
  if (space_around(path_).available < size_ + size_ / 4) return;
  const os::Fd file(::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  held_ = file && ::posix_fallocate(file.get(), 0, static_cast<off_t>(size_)) == 0;
  if (!held_) release();
}

void Ballast::release() {
  ::unlink(path_.c_str());
  held_ = false;
}

std::uint64_t Ballast::room_left() const {
  return std::min<std::uint64_t>(space_around(path_).available, largest_file());
}

}  // namespace taskbag::journal
