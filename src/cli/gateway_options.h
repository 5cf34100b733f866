#pragma once

#include <thread>

#include "cli/command.h"
#include "gateway/gateway.h"

// What `taskbag gateway`, `taskbag dashboard` and `taskbag server --http` share.
namespace taskbag::cli {

std::vector<Option> gateway_options();
// The arguments, with the environment's value for each of those options that was not given.
Arguments with_gateway_environment(Arguments arguments);
gateway::Options chosen_gateway(const Arguments& arguments, Console& console);

// Each connection takes a descriptor.
void allow_many_connections();
// Until SIGINT or SIGTERM.
void run_gateway(gateway::Gateway& gateway, const std::function<void()>& on_ready);

// A gateway on a thread of a server's process.
class InnerGateway {
 public:
  InnerGateway(const Address& address, gateway::Options options) : gateway_(address, std::move(options)) {}
  ~InnerGateway();

  void start(std::function<void()> on_ready);
  std::string url() const { return gateway_.url(); }

 private:
  gateway::Gateway gateway_;
  std::thread thread_;
};

}  // namespace taskbag::cli
