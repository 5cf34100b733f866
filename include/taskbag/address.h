#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "taskbag/units.h"

namespace taskbag {

// $TASKBAG_DIR, or else ./.taskbag
std::filesystem::path default_directory();

// Where a bag is, and how hard to try to reach it. If it names neither a directory nor an access file, the bag is that
// of $TASKBAG_ACCESS, or else the one in default_directory().
struct Address {
  // A cluster's directory stands for the access file in it.
  std::filesystem::path directory{};
  // The file that holds a remote bag's addresses and key. It goes before `directory`.
  std::filesystem::path access{};
  // An amqp:// or amqps:// URL, for queues and calls on RabbitMQ in place of a bag. If the address names none of these
  // three, $TASKBAG_BROKER goes before all else.
  std::string broker{};
  // How long to wait for a server at first: by default not at all for a local bag, and 10 s for a remote one.
  std::optional<Duration> first_patience{};
  // How long to wait for a server to come back after a connection has broken.
  Duration patience = std::chrono::seconds(30);
  // This long after the start, every wait for a server is cut to 2 s.
  std::optional<Duration> time_limit{};
  // Optional, and called when nobody answers locally. True means that the bag is now served, or is about to be.
  std::function<bool()> open_bag{};
};

}  // namespace taskbag
