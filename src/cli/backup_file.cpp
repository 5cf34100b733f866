#include "cli/backup_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <bit>

#include "cli/arguments.h"
#include "net/frame.h"
#include "os/hash.h"
#include "taskbag/limits.h"

namespace taskbag::cli {

namespace {

constexpr std::string_view format_name = "taskbag backup ";
constexpr std::string_view first_line = "taskbag backup 1\n";

std::string bytes_of(std::uint64_t checksum) {
  const auto bytes = std::bit_cast<std::array<char, sizeof checksum>>(checksum);
  return {bytes.begin(), bytes.end()};
}

}  // namespace

BackupWriter::BackupWriter(std::filesystem::path path) : path_(std::move(path)), partial_(path_.string() + ".partial") {
  std::error_code ignored;
  if (path_.filename().empty() || (exists(path_, ignored) && !is_regular_file(path_, ignored))) {
    refuse(R"("{}" is not a regular file. Name the file to write.)", path_.string());
  }
  try {
    // One that a killed backup left behind is used again.
    file_ = os::open_file(partial_, O_WRONLY | O_CREAT | O_NOFOLLOW);
  } catch (const Error& error) {
    refuse("{}. Name another file.", error.what());
  }
  if (::flock(file_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    refuse("Another backup is being written to {}. Wait for it, or name another file.", path_.string());
  }
  if (::fchmod(file_.get(), 0600) != 0 || ::ftruncate(file_.get(), 0) != 0) {
    os::throw_errno("Cannot write to " + partial_.string());
  }
  os::write_all(file_.get(), first_line, partial_.string());
}

BackupWriter::~BackupWriter() {
  if (file_) ::unlink(partial_.c_str());
}

void BackupWriter::add(const pb::BackupBlock& block) {
  std::string frame;
  net::append_frame(frame, block);
  checksum_ = os::hash(frame, checksum_);
  os::write_all(file_.get(), frame += bytes_of(checksum_), partial_.string());
  if (block.is_last()) publish();
}

void BackupWriter::publish() {
  if (::fsync(file_.get()) != 0 || ::rename(partial_.c_str(), path_.c_str()) != 0) {
    os::throw_errno("Cannot write to " + path_.string());
  }
  file_.close();
  os::sync_directory(absolute(path_).parent_path());
}

BackupReader::BackupReader(std::string path) : path_(std::move(path)) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path_, ignored)) {
    refuse(R"(There is no regular file "{}". Name one that `taskbag backup` wrote.)", path_);
  }
  try {
    file_ = os::open_file(path_, O_RDONLY);
  } catch (const Error& error) {
    refuse("{}.", error.what());
  }
  rewind();
  while (!next().is_last()) {
  }
  if (!read(1).empty()) refuse_damaged();
  rewind();
}

void BackupReader::rewind() {
  if (::lseek(file_.get(), 0, SEEK_SET) != 0) os::throw_errno("Cannot read " + path_);
  const std::string start = read(first_line.size());
  if (!start.starts_with(format_name)) refuse("{} is not a backup. Name a file that `taskbag backup` wrote.", path_);
  if (start != first_line) {
    refuse("{} is not in backup format 1, the only one that this taskbag reads. Use a newer taskbag.", path_);
  }
  offset_ = start.size();
  checksum_ = 0;
}

pb::BackupBlock BackupReader::next() {
  std::string frame = read(net::frame_header_bytes);
  if (frame.size() < net::frame_header_bytes || net::frame_length(frame) > limits::frame_bytes) refuse_damaged();
  frame += read(net::frame_length(frame));
  checksum_ = os::hash(frame, checksum_);
  pb::BackupBlock block;
  if (read(sizeof checksum_) != bytes_of(checksum_) ||
      !net::decode(std::string_view(frame).substr(net::frame_header_bytes), block)) {
    refuse_damaged();
  }
  offset_ += frame.size() + sizeof checksum_;
  return block;
}

std::string BackupReader::read(std::size_t size) {
  std::string bytes(size, '\0');
  std::size_t done = 0;
  for (std::size_t got = 1; got > 0 && done < size; done += got) {
    got = os::read_some(file_.get(), &bytes[done], size - done, path_);
  }
  bytes.resize(done);
  return bytes;
}

void BackupReader::refuse_damaged() const {
  refuse("{} is damaged or cut short after byte {}. Nothing was restored. Use another copy.", path_, offset_);
}

}  // namespace taskbag::cli
