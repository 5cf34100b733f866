#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "peer.h"

namespace taskbag::bench {

// Calls through a broker: the producer is the caller, and the worker replies with the argument that it gets.
// A subclass is ready for calls once it is constructed. A call is finished when its reply has been checked.
class Echo : public Peer {
 public:
  Echo(const std::string& address, const Load& load);

 protected:
  // Valid until the next call.
  std::string_view argument_of(std::int64_t call);
  // Throws unless this answers the oldest open call. With one connection for each side, the brokers keep the order.
  void count_reply(std::string_view reply);

 private:
  void write_requests() final {}

  // Only its number changes, since new noise for each megabyte would be counted against the broker.
  std::string argument_;
};

// The calls go to `subjects` subjects in turn.
std::unique_ptr<Echo> echo_through_nats(const std::string& port, const Load& load, std::int64_t subjects);
std::unique_ptr<Echo> echo_through_rabbitmq(const std::string& port, const Load& load);

}  // namespace taskbag::bench
