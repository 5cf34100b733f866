#pragma once

#include <optional>
#include <string>
#include <vector>

#include "folder.h"
#include "server/core.h"

namespace taskbag::fuzz {

// What a journal holds.
struct Stored {
  std::vector<std::string> chunks;
  std::vector<std::string> batches;
};

// Lets a loop handle what has arrived.
void settle(net::Loop& loop);

server::Replica replay(Stored& stored);
// A snapshot, as one chunk.
std::string image_of(const bag::Bag& bag);

// The real server on the caller's thread, with its journal in memory. No worker is attached, so nothing is run.
class BagInMemory {
 public:
  BagInMemory();

  // Clients 1 to 4 connect and say hello when they are first named. Client 0 says nothing by itself.
  static constexpr unsigned clients = 5;
  void send(unsigned client, std::string_view bytes);
  void hang_up(unsigned client);
  void request(unsigned client, pb::Request request);
  // Asks for everything that can be read, and changes every job and queue.
  void use_everything();
  // Checks that the journal, and a snapshot, each give back the bag that is in memory.
  void close();

  net::Loop& loop() { return loop_; }
  const Folder& folder() const { return folder_; }

 private:
  Folder folder_;
  Stored stored_;
  server::BagLock lock_;
  server::Options options_;
  net::Loop loop_;
  server::Doorway doorway_;
  server::Core core_;
  std::array<os::Fd, clients> sockets_;
  std::uint64_t requests_ = 1'000'000;
};

}  // namespace taskbag::fuzz
