#pragma once

#include <chrono>
#include <filesystem>
#include <functional>

#include "taskbag/units.h"

namespace taskbag {

// $TASKBAG_DIR, or else ./.taskbag
std::filesystem::path default_directory();

// Where a bag is, and how hard to try to reach it.
struct Address {
  std::filesystem::path directory = default_directory();
  // How long to wait for a server at first, and for one to come back after a connection has broken.
  Duration first_patience{};
  Duration patience = std::chrono::seconds(30);
  // Optional, and called when nobody answers. True means that the bag is now served, or is about to be.
  std::function<bool()> open_bag;
};

}  // namespace taskbag
