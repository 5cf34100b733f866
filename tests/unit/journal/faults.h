#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <string_view>

#include "os/file.h"
#include "taskbag/error.h"

// Ways to damage files, for the tests of the journal and of the store.
namespace taskbag {

// Bytes that differ for each seed, and so can be found in a file.
inline std::string noise(std::size_t size, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::string block(1021, '\0');
  for (char& byte : block) byte = static_cast<char>(random());
  std::string bytes;
  while (bytes.size() < size) bytes.append(block, 0, size - bytes.size());
  return bytes;
}

inline void overwrite(const std::filesystem::path& path, std::size_t offset, std::string_view bytes) {
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  ASSERT_TRUE(file.seekp(static_cast<std::streamoff>(offset)) << bytes) << path;
}

inline void flip(const std::filesystem::path& path, std::size_t offset) {
  overwrite(path, offset, std::string(1, static_cast<char>(os::read_file(path).at(offset) ^ 0x10)));
}

inline void flip_where(const std::filesystem::path& path, std::string_view content) {
  flip(path, os::read_file(path).find(content.substr(0, 64)));
}

// Matches a function that throws this code, with these words in its message.
inline auto fails(ErrorCode code, const std::string& words) {
  return testing::Throws<Error>(testing::AllOf(testing::Property(&Error::code, code),
                                               testing::Property(&Error::what, testing::HasSubstr(words))));
}

}  // namespace taskbag
