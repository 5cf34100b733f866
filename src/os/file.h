#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

namespace taskbag::os {

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() { close(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  void close();

 private:
  int fd_ = -1;
};

// Throws "`what`: errno in words", with the code `full` if the disk or the quota is.
[[noreturn]] void throw_errno(std::string_view what);

// Opens with O_CLOEXEC. A file that this creates is private to the user.
Fd open_file(const std::filesystem::path& path, int flags);

// `name` is what an error calls the file.
void write_all(int fd, std::string_view bytes, std::string_view name);
// Returns 0 at the end of the file.
std::size_t read_some(int fd, char* buffer, std::size_t size, std::string_view name);
std::string read_file(const std::filesystem::path& path);
// Writes a private file durably, and in one step.
void replace_file(const std::filesystem::path& file, std::string_view text);

// Makes the directory's entries durable.
void sync_directory(const std::filesystem::path& path);

// Takes an exclusive lock that lasts as long as the result. That is empty if someone else has the lock.
Fd try_lock(const std::filesystem::path& path);

}  // namespace taskbag::os
