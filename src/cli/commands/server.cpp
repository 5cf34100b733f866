#include "server/server.h"

#include <algorithm>
#include <thread>

#include "cli/command.h"
#include "cli/gateway_options.h"
#include "cli/host.h"
#include "cli/node_server.h"
#include "cli/readiness.h"
#include "client/session.h"
#include "fleet/keeper.h"
#include "net/access.h"
#include "os/clock.h"

namespace taskbag::cli {

namespace {

using namespace std::chrono_literals;

constexpr Duration hand_over_time = 30s;

void ask_to_make_way(const std::filesystem::path& directory) {
  net::Loop loop;
  pb::Request request;
  request.mutable_hand_over();
  try {
    client::Session(loop, {.directory = directory, .patience = {}}).call(std::move(request));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unreachable) throw;  // Else it is still opening the bag, or has just left.
  }
}

server::BagLock take_over(const std::filesystem::path& directory) {
  for (const Duration start = os::uptime(); os::uptime() - start < hand_over_time; std::this_thread::sleep_for(10ms)) {
    if (auto lock = server::BagLock::take(directory)) return std::move(*lock);
    ask_to_make_way(directory);
  }
  throw Error(
      ErrorCode::conflict,
      fmt::format("Another taskbag command has {} open, and does not make way. Is it paused?", directory.string()));
}

Exit run(const Arguments& typed, Console& console) {
  const Arguments arguments = with_gateway_environment(typed);
  server::Options options{.sharing = chosen_sharing(arguments),
                          .is_daemon = true,
                          .on_notice = [&](const std::string& text) { console.notice(text); }};
  options.lease = arguments.duration("--lease", 100ms).value_or(options.lease);
  options.capacity = arguments.size("--capacity").value_or(options.capacity);
  arguments.refuse_any({"--access"}, "is for a server's clients. A server takes --dir, and --listen.");
  if (arguments.has("--listen")) options.listen = net::Endpoint::parse(arguments.text("--listen"));
  const std::filesystem::path directory = bag_directory(arguments);
  allow_many_connections();
  std::optional<InnerGateway> gateway;
  if (arguments.has("--http")) {
    const Address own{.directory = directory, .access = is_node(arguments) ? net::access_path(directory) : ""};
    gateway.emplace(own, chosen_gateway(arguments, console));
  } else {
    typed.refuse_any({"--tls-cert", "--tls-key", "--plain-http", "--routes", "--tokens"}, "needs --http.");
  }
  if (is_node(arguments)) {
    if (gateway) gateway->start([&] { console.notice("serving " + gateway->url()); });
    return run_node(arguments, console, options);
  }
  const os::Fd claim = server::claim_for_daemon(directory);
  server::Server server(take_over(directory), std::move(options));
  const std::string where =
      "in " + directory.string() + (server.address().empty() ? "" : " and at " + server.address());
  gateway ? gateway->start([&, where] { announce_ready(console, where + " and at " + gateway->url()); })
          : announce_ready(console, where);
  const fleet::Keeper keeper({.address = {.directory = directory},
                              .has_port = !server.address().empty(),
                              .on_notice = [&](const std::string& text) { console.notice(text); }});
  server.run();
  return Exit::ok;
}

}  // namespace

Command server_command() {
  std::vector<Option> options{
      sharing_option(),
      {"--listen", "HOST:PORT", "Also serve the network, and write DIR/access.json for its clients"},
      {"--lease", "D", "How long a silent worker keeps its tasks (default: 30s)"},
      {"--capacity", "SIZE", "How much unfinished work to take (default: a quarter of the memory)"}};
  std::ranges::copy(node_options(), std::back_inserter(options));
  std::ranges::copy(gateway_options(), std::back_inserter(options));
  return {"server", "Serve the bag to workers and clients, until Ctrl-C or SIGTERM", options,
          R"(
  taskbag server
  taskbag server --dir ~/bag --lease 2m
  taskbag server --listen 0.0.0.0:7700
  taskbag server --http 127.0.0.1:8080
  taskbag server --dir cluster/node1
  taskbag server --etcd http://etcd:2379 --listen one:7700 --name one)",
          run};
}

}  // namespace taskbag::cli
