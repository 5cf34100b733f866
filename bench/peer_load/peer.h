#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "connection.h"

namespace taskbag::bench {

struct Load {
  std::int64_t tasks = 0;    // That the worker takes.
  std::int64_t size = 0;     // Of a payload.
  std::int64_t window = 0;   // The most submits that may be unacknowledged, and the most tasks taken at once.
  std::int64_t backlog = 0;  // Tasks that stay waiting throughout.
};

// How many tasks have reached each stage of the life cycle.
struct Progress {
  std::int64_t submitted = 0;
  std::int64_t accepted = 0;
  std::int64_t requested = 0;
  std::int64_t delivered = 0;
  std::int64_t finished = 0;
};

// One producer and one worker of a queue server. Subclasses speak the server's protocol.
class Peer {
 public:
  Peer(const std::string& address, const Load& load);
  virtual ~Peer() = default;

  void submit(std::int64_t count);
  // Lets the worker ask for what is due, sends what is buffered, waits for the server and handles its replies.
  void exchange();
  // False if the server stays silent for that long.
  bool exchange_within(std::chrono::milliseconds patience);
  void start_worker();

  const Progress& progress() const { return progress_; }

 protected:
  virtual void write_submits(std::int64_t first, std::int64_t count) = 0;
  virtual void write_requests() = 0;
  virtual void read_producer() = 0;
  virtual void read_worker() = 0;

  // Valid until the next call.
  std::string_view payload_of(std::int64_t task);
  // Throws unless this is the next task, which proves that each arrives once.
  void count_delivery(std::string_view payload);
  // How many tasks the worker can ask for and be sure to get.
  std::int64_t available() const;

  const Load load_;
  Progress progress_;
  Connection producer_;
  Connection worker_;

 private:
  std::string payload_;
  bool working_ = false;
};

std::unique_ptr<Peer> connect_to_redis(const std::string& address, const Load& load);
std::unique_ptr<Peer> connect_to_gearman(const std::string& address, const Load& load);
// `address` is PORT/QUEUE.
std::unique_ptr<Peer> connect_to_rabbitmq(const std::string& address, const Load& load);

}  // namespace taskbag::bench
