#pragma once

#include <atomic>
#include <exception>
#include <filesystem>
#include <memory>
#include <mutex>
#include <thread>

#include "cli/arguments.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/signal_exit.h"
#include "dispatch/sharing.h"
#include "taskbag/address.h"

namespace taskbag::server {
class Server;
}

namespace taskbag::cli {

std::filesystem::path bag_directory(const Arguments& arguments);
// The bag that the options or the environment name. It is remote if this has an access file.
Address bag_address(const Arguments& arguments);
// Its directory or its access file, for messages.
std::string bag_name(const Arguments& arguments);
bool bag_exists(const Arguments& arguments);

// What remains of a --timeout that began at the uptime `start`, before the bag was reached.
Duration time_left(std::optional<Duration> timeout, Duration start);

// For the commands that may serve a bag, and dispatch several jobs.
Option sharing_option();
dispatch::Sharing chosen_sharing(const Arguments& arguments);

// Serves a local bag on a thread of this process whenever nobody else does. It must outlive the users of its address.
class Host {
 public:
  Host(const Arguments& arguments, Console& console, std::optional<Duration> time_limit = {});
  ~Host();

  Address address();
  bool is_serving() const { return is_serving_; }
  // From now on, wait for a server that goes away, rather than take its place.
  void abstain() { abstains_ = true; }

 private:
  bool open();
  void close();

  const Address address_;
  const std::optional<Duration> time_limit_;
  const dispatch::Sharing sharing_;
  Console& console_;
  std::atomic<bool> abstains_ = false;
  std::atomic<bool> is_serving_ = false;
  std::mutex mutex_;
  std::unique_ptr<server::Server> server_;
  std::exception_ptr failure_;
  std::thread thread_;
  BeforeSignalExit closer_;
};

}  // namespace taskbag::cli
