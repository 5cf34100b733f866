#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "dispatch/sharing.h"
#include "journal/journal.h"
#include "net/tcp.h"
#include "os/host.h"
#include "server/bag_lock.h"
#include "taskbag/units.h"

namespace taskbag::store {
class Logs;
}

namespace taskbag::server {

struct Options {
  Duration lease = std::chrono::seconds(30);
  // How much unfinished work the bag takes. It is all in memory, and twice while a large job arrives.
  std::uint64_t capacity = os::physical_memory() / 4;
  dispatch::Sharing sharing = dispatch::Sharing::fair;
  // A daemon stops on SIGINT and SIGTERM. Any other server also stops when a daemon asks it to make way.
  bool is_daemon = false;
  // Its name, if it is one of several servers of a bag.
  std::string node;
  // Where a single server also takes clients from the network.
  std::optional<net::Endpoint> listen;
  store::Logs* logs = nullptr;  // The node's, which it also reads while it does not lead.
  std::function<void(const std::string&)> on_notice;
  // The directory's SQLite journal, if empty.
  std::function<std::unique_ptr<journal::Journal>()> open_journal;
};

// Serves the bag in a directory on its socket.
class Server {
 public:
  // Reads the journal, and throws if it cannot. Clients can connect from now on.
  Server(BagLock lock, Options options);
  ~Server();

  // HOST:PORT as the access files have it, or empty without `listen`.
  const std::string& address() const;

  // Serves until it is stopped, and then closes the bag. After a failed write it starts again from the journal.
  void run();
  // Safe from any thread.
  void stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace taskbag::server
