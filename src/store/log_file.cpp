#include "store/log_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <system_error>

#include "os/hash.h"
#include "taskbag/error.h"
#include "taskbag/units.h"

namespace taskbag::store {
namespace {

static_assert(std::endian::native == std::endian::little && sizeof(ChunkHeader) == 48, "The header is stored as it is");

constexpr std::string_view format_name = "taskbag log ";
constexpr std::string_view first_line = "taskbag log 1\n";
constexpr std::size_t header_bytes = sizeof(ChunkHeader);
constexpr std::size_t scan_bytes = 64 * KiB;

template <class Value>
auto bytes_of(const Value& value) {
  return std::bit_cast<std::array<char, sizeof value>>(value);
}

std::uint32_t checksum(std::string_view bytes, std::uint64_t seed = 0) {
  return static_cast<std::uint32_t>(os::hash(bytes, seed));
}

std::uint32_t checksum(const ChunkHeader& header, std::uint64_t offset) {
  const auto bytes = bytes_of(header);
  return checksum(std::string_view(bytes.data(), bytes.size()).substr(offsetof(ChunkHeader, data_checksum)), offset);
}

std::optional<Chunk> decode(std::string_view bytes, std::uint64_t offset) {
  if (bytes.size() < header_bytes) return std::nullopt;
  Chunk chunk{offset};
  std::memcpy(&chunk.header, bytes.data(), header_bytes);
  const bool plausible = chunk.header.size > 0 && chunk.header.previous < offset;
  if (!plausible || chunk.header.checksum != checksum(chunk.header, offset)) return std::nullopt;
  return chunk;
}

}  // namespace

void LogFile::recover(const std::function<void(const Chunk&)>& visit) {
  std::error_code error;
  size_ = std::filesystem::file_size(path_, error);
  if (error) {
    size_ = 0;
    if (error == std::errc::no_such_file_or_directory) return;
    throw Error(ErrorCode::system, fmt::format("Cannot read {}: {}", path_.string(), error.message()));
  }
  if (!has_first_line()) {
    if (has_chunk_after(0)) throw_damaged(0);
    cut(0);
    return;
  }

  std::string window;
  std::uint64_t window_start = 0;
  std::uint64_t offset = first_line.size();
  // Each chunk is held back until the next is seen, because the data of the last may be torn.
  std::optional<Chunk> last;
  while (offset < size_) {
    if (offset + header_bytes > window_start + window.size()) {
      window_start = offset;
      // Small chunks are read many at a time, and the data of large ones is skipped.
      read(offset, last && last->header.size > scan_bytes / 8 ? header_bytes : scan_bytes, window);
    }
    const std::optional<Chunk> chunk = decode(std::string_view(window).substr(offset - window_start), offset);
    if (!chunk && has_chunk_after(offset)) throw_damaged(offset);
    if (!chunk || chunk->end() > size_) break;
    if (last) visit(*last);
    last = chunk;
    offset = chunk->end();
  }
  if (last && read_sound_data(*last, window)) {
    visit(*last);
  } else if (last) {
    offset = last->offset;
  }
  if (offset < size_) cut(offset);
}

bool LogFile::has_first_line() {
  std::string start;
  read(0, first_line.size(), start);
  if (start == first_line) return true;
  if (start.size() == first_line.size() && start.starts_with(format_name) && start.back() != '\0') {
    throw Error(ErrorCode::system,
                fmt::format("{} is not in log format 1, the only one that this taskbag reads. Use a newer taskbag.",
                            path_.string()));
  }
  return false;
}

// This is what tells damage from a torn tail.
bool LogFile::has_chunk_after(std::uint64_t offset) {
  std::string window;
  for (std::uint64_t start = offset + 1; start < size_; start += scan_bytes) {
    read(start, scan_bytes + header_bytes, window);
    for (std::size_t skip = 0; skip < window.size(); ++skip) {
      if (decode(std::string_view(window).substr(skip), start + skip)) return true;
    }
  }
  return false;
}

std::uint64_t LogFile::append(ChunkHeader header, std::string_view data) {
  std::string bytes(size_ == 0 ? first_line : "");
  const std::uint64_t offset = size_ + bytes.size();
  header.size = data.size();
  header.data_checksum = checksum(data);
  header.checksum = checksum(header, offset);
  bytes.reserve(bytes.size() + header_bytes + data.size());
  bytes.append(bytes_of(header).data(), header_bytes).append(data);
  try {
    write(size_, bytes);
    if (header.previous != 0) write(header.previous, {bytes_of(offset).data(), sizeof offset});
  } catch (const Error&) {
    if (file_) cut(size_);
    throw;
  }
  size_ += bytes.size();
  return offset;
}

std::uint64_t LogFile::first_chunk() { return first_line.size(); }

std::optional<Chunk> LogFile::find(std::uint64_t offset) {
  if (offset < first_line.size() || offset >= size_) return std::nullopt;
  std::string bytes;
  read(offset, header_bytes, bytes);
  return decode(bytes, offset);
}

Chunk LogFile::at(std::uint64_t offset) {
  if (const std::optional<Chunk> chunk = find(offset)) return *chunk;
  throw_damaged(offset);
}

Chunk LogFile::after(const Chunk& chunk) {
  if (const auto hinted = find(chunk.header.next); hinted && hinted->header.previous == chunk.offset) return *hinted;
  // A crash lost the hint.
  Chunk next = at(chunk.end());
  while (next.header.previous != chunk.offset) next = at(next.end());
  return next;
}

void LogFile::read_data(const Chunk& chunk, std::string& data) {
  if (!read_sound_data(chunk, data)) throw_damaged(chunk.offset);
}

bool LogFile::read_sound_data(const Chunk& chunk, std::string& data) {
  read(chunk.offset + header_bytes, chunk.header.size, data);
  return checksum(data) == chunk.header.data_checksum;
}

int LogFile::descriptor() {
  if (file_) return file_.get();
  if (size_ == 0 && ::mkdir(path_.parent_path().c_str(), 0700) != 0 && errno != EEXIST) {
    os::throw_errno("Cannot create the directory for " + path_.string());
  }
  file_ = os::open_file(path_, size_ == 0 ? O_RDWR | O_CREAT : O_RDWR);
  return file_.get();
}

void LogFile::read(std::uint64_t offset, std::size_t size, std::string& bytes) {
  bytes.resize(size);
  std::size_t done = 0;
  while (done < size) {
    const ssize_t got = ::pread(descriptor(), &bytes[done], size - done, static_cast<off_t>(offset + done));
    if (got == 0) break;
    if (got > 0) {
      done += static_cast<std::size_t>(got);
    } else if (errno != EINTR) {
      os::throw_errno("Cannot read " + path_.string());
    }
  }
  bytes.resize(done);
}

void LogFile::write(std::uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::pwrite(descriptor(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
      offset += static_cast<std::uint64_t>(written);
    } else if (const int cause = errno; cause == ENOSPC || cause == EDQUOT || cause == EFBIG) {
      throw Error(ErrorCode::full, fmt::format("Cannot write to {}: {}. Make room, or forget finished jobs.",
                                               path_.string(), std::generic_category().message(cause)));
    } else if (cause != EINTR) {
      os::throw_errno("Cannot write to " + path_.string());
    }
  }
}

void LogFile::cut(std::uint64_t size) {
  if (::ftruncate(descriptor(), static_cast<off_t>(size)) != 0) os::throw_errno("Cannot shorten " + path_.string());
  size_ = size;
}

void LogFile::throw_damaged(std::uint64_t offset) const {
  throw Error(ErrorCode::system,
              fmt::format("{} is damaged at byte {}. Restore it from a backup, or delete it to go on "
                          "without this job's output.",
                          path_.string(), offset));
}

}  // namespace taskbag::store
