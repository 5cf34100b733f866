#pragma once

#include <functional>
#include <string>
#include <thread>

#include "net/loop.h"
#include "taskbag/address.h"

namespace taskbag::fleet {

// Grows and shrinks a bag's fleets, as a client on a thread of its own. Allocations outlive it. Two keepers at once do
// no harm, since each writes a step down by compare-and-swap before it takes it.
class Keeper {
 public:
  struct Options {
    Address address;
    bool has_port = false;      // Workers can reach the bag over the network.
    bool only_removes = false;  // It sees to the fleets that were removed, and to no others.
    std::function<void(const std::string&)> on_notice;
  };

  explicit Keeper(Options options);
  ~Keeper();

 private:
  void run();

  const Options options_;
  net::Loop loop_;
  std::thread thread_;
};

}  // namespace taskbag::fleet
