#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "os/file.h"

namespace taskbag::store {

// What precedes each chunk's data in a log, byte for byte. Offsets are from the start of the file, and 0 means none.
struct ChunkHeader {
  // The task's next chunk, filled in when that is written. It is only a hint, since no checksum can cover it.
  std::uint64_t next = 0;
  std::uint32_t checksum = 0;  // Of the fields below, and of the chunk's own offset.
  std::uint32_t data_checksum = 0;
  std::uint64_t previous = 0;  // The task's previous chunk.
  std::uint64_t position = 0;
  std::uint32_t task = 0;
  std::uint32_t attempt = 0;
  std::uint32_t highest_attempt = 0;  // Among the task's chunks so far.
  std::uint32_t size : 31 = 0;
  std::uint32_t is_stderr : 1 = 0;
};

struct Chunk {
  std::uint64_t offset = 0;
  ChunkHeader header;

  std::uint64_t end() const { return offset + sizeof header + header.size; }
};

// The bytes of one job's log: a line that names the format, and then chunks.
class LogFile {
 public:
  explicit LogFile(std::filesystem::path path) : path_(std::move(path)) {}

  // Visits each chunk that the file has, and cuts off a torn tail. This comes first, even if there is no file yet.
  void recover(const std::function<void(const Chunk&)>& visit);

  // Fills in the header's size and checksums, and returns the chunk's offset.
  std::uint64_t append(ChunkHeader header, std::string_view data);

  static std::uint64_t first_chunk();
  std::uint64_t size() const { return size_; }

  // Empty if no sound header starts there.
  std::optional<Chunk> find(std::uint64_t offset);
  // Throws in that case.
  Chunk at(std::uint64_t offset);
  // The same task's next chunk, which must exist.
  Chunk after(const Chunk& chunk);
  void read_data(const Chunk& chunk, std::string& data);

  // The file is opened again when it is needed.
  void close() { file_.close(); }
  bool is_open() const { return static_cast<bool>(file_); }
  const std::filesystem::path& path() const { return path_; }

 private:
  int descriptor();
  // Reads fewer bytes only at the end of the file.
  void read(std::uint64_t offset, std::size_t size, std::string& bytes);
  void write(std::uint64_t offset, std::string_view bytes);
  bool has_first_line();
  bool has_chunk_after(std::uint64_t offset);
  bool read_sound_data(const Chunk& chunk, std::string& data);
  void cut(std::uint64_t size);
  [[noreturn]] void throw_damaged(std::uint64_t offset) const;

  std::filesystem::path path_;
  os::Fd file_;
  std::uint64_t size_ = 0;
};

}  // namespace taskbag::store
