#pragma once

#include <cstdint>
#include <filesystem>

namespace taskbag::journal {

// A file that holds nothing but room on the disk, to be given up when there is no other.
class Ballast {
 public:
  explicit Ballast(std::filesystem::path path);

  bool held() const { return held_; }
  // Takes the room, unless that would leave next to none.
  void take();
  void release();

  // The room that is left beside it.
  std::uint64_t room_left() const;

 private:
  std::filesystem::path path_;
  std::uint64_t size_;
  bool held_ = false;
};

}  // namespace taskbag::journal
