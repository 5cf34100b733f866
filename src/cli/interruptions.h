#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "cli/bag_client.h"

namespace taskbag::cli {

// Drains jobs on the first Ctrl-C, stops them on the second or on SIGTERM, and ends the process on the third.
// It has its own thread and connection, because the command may be stuck writing to a pipe that nobody reads.
class Interruptions {
 public:
  Interruptions(Console& console, BagClient& bag);
  ~Interruptions();

  // Signals that came earlier take effect now. `sequel` is the command that continues the jobs.
  void apply_to(std::vector<std::uint64_t> jobs, std::string sequel);
  bool any() const { return count_ > 0; }

 private:
  void receive(int signal);
  void obey();

  Console& console_;
  BagClient& bag_;
  std::vector<std::uint64_t> jobs_;
  std::string sequel_;
  std::atomic<int> count_ = 0;
  net::Loop loop_;
  net::Signals signals_;
  std::optional<client::Session> session_;
  std::thread thread_;
};

// Asks for it, and does not wait.
void cancel_jobs(client::Session& session, const std::vector<std::uint64_t>& jobs, bool drain);

}  // namespace taskbag::cli
