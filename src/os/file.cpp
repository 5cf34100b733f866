#include "os/file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "taskbag/error.h"
#include "taskbag/units.h"

namespace taskbag::os {

void Fd::close() {
  if (fd_ >= 0) ::close(std::exchange(fd_, -1));
}

void throw_errno(std::string_view what) {
  const int cause = errno;
  throw Error(cause == ENOSPC || cause == EDQUOT ? ErrorCode::full : ErrorCode::system,
              fmt::format("{}: {}", what, std::generic_category().message(cause)));
}

Fd open_file(const std::filesystem::path& path, int flags) {
  Fd fd(::open(path.c_str(), flags | O_CLOEXEC, 0600));
  if (!fd) throw_errno("Cannot open " + path.string());
  return fd;
}

void write_all(int fd, std::string_view bytes, std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(fd, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno != EINTR) {
      throw_errno(fmt::format("Cannot write to {}", name));
    }
  }
}

std::size_t read_some(int fd, char* buffer, std::size_t size, std::string_view name) {
  for (;;) {
    const ssize_t got = ::read(fd, buffer, size);
    if (got >= 0) return static_cast<std::size_t>(got);
    if (errno != EINTR) throw_errno(fmt::format("Cannot read {}", name));
  }
}

std::string read_file(const std::filesystem::path& path) {
  const Fd fd = open_file(path, O_RDONLY);
  std::string content;
  std::array<char, 16 * KiB> buffer{};
  while (const std::size_t got = read_some(fd.get(), buffer.data(), buffer.size(), path.native())) {
    content.append(buffer.data(), got);
  }
  return content;
}

void replace_file(const std::filesystem::path& file, std::string_view text) {
  const std::filesystem::path draft = fmt::format("{}.{}", file.string(), ::getpid());
  ::unlink(draft.c_str());
  try {
    const Fd fd = open_file(draft, O_WRONLY | O_CREAT | O_EXCL);
    write_all(fd.get(), text, file.native());
    if (::fsync(fd.get()) != 0 || ::rename(draft.c_str(), file.c_str()) != 0) {
      throw_errno("Cannot write to " + file.string());
    }
  } catch (const Error&) {
    ::unlink(draft.c_str());
    throw;
  }
  sync_directory(std::filesystem::absolute(file).parent_path());
}

void sync_directory(const std::filesystem::path& path) {
  if (::fsync(open_file(path, O_RDONLY | O_DIRECTORY).get()) != 0) throw_errno("Cannot sync " + path.string());
}

Fd try_lock(const std::filesystem::path& path) {
  Fd fd = open_file(path, O_RDWR | O_CREAT);
  if (::flock(fd.get(), LOCK_EX | LOCK_NB) == 0) return fd;
  if (errno != EWOULDBLOCK) throw_errno("Cannot lock " + path.string());
  return {};
}

}  // namespace taskbag::os
