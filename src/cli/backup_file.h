#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "os/file.h"
#include "proto/wire.pb.h"

// A backup file is a line that names the format, and then framed blocks. Each is followed by a checksum of all so far.
namespace taskbag::cli {

// The file appears, or replaces an older one, only when the last block is durable.
class BackupWriter {
 public:
  explicit BackupWriter(std::filesystem::path path);
  ~BackupWriter();

  void add(const pb::BackupBlock& block);

 private:
  void publish();

  std::filesystem::path path_;
  std::filesystem::path partial_;
  os::Fd file_;
  std::uint64_t checksum_ = 0;
};

// What is wrong with the file is thrown as `bad_input`.
class BackupReader {
 public:
  // Checks the whole file.
  explicit BackupReader(std::string path);
  // Not to be called after the last.
  pb::BackupBlock next();

 private:
  void rewind();
  std::string read(std::size_t size);
  [[noreturn]] void refuse_damaged() const;

  std::string path_;
  os::Fd file_;
  std::uint64_t offset_ = 0;
  std::uint64_t checksum_ = 0;
};

}  // namespace taskbag::cli
