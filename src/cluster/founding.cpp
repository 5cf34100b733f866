#include "cluster/founding.h"

#include <fmt/core.h>

#include <algorithm>

#include "cluster/certificates.h"
#include "net/access.h"
#include "os/host.h"
#include "server/bag_lock.h"
#include "taskbag/error.h"

namespace taskbag::cluster {

namespace fs = std::filesystem;

namespace {

constexpr int ports_per_node = 3;

bool is_same_host(std::string_view one, std::string_view other) {
  const auto usual = [](std::string_view host) { return host == "localhost" ? "127.0.0.1" : host; };
  return usual(one) == usual(other);
}

void write_directory(const Config& config, const Credentials& authority, const std::string& key) {
  if (!config.is_root()) {
    fs::create_directory(config.directory);
    fs::permissions(config.directory, fs::perms::owner_all);
    os::sync_directory(config.directory / "..");
  }
  write_credentials(config.directory, authority,
                    config.is_root() ? "" : net::Endpoint::parse(config.self.address()).host);
  net::write_access(config.directory, {.addresses = addresses_of(config.nodes), .key = key});
  write_config(config);
}

Config config_of(const pb::Node& node, Config parent) {
  parent.directory /= node.name();
  parent.self = node;
  return parent;
}

}  // namespace

std::string checked_address(std::string_view address, const Nodes& others) {
  const auto refuse = [&](const std::string& reason) {
    throw Error(ErrorCode::bad_input, fmt::format("A node cannot be at {}: {}", address, reason));
  };
  net::Endpoint endpoint = net::Endpoint::parse(address);
  for (char& letter : endpoint.host) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (endpoint.host.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_:") != std::string::npos ||
      endpoint.host.find_first_not_of("0.:") == std::string::npos) {
    refuse("give the name or the IP address by which the other hosts reach it.");
  }
  if (endpoint.port == 0 || endpoint.port + ports_per_node - 1 > UINT16_MAX) {
    refuse("give a port from 1 to 65533, since its etcd member takes the next two.");
  }
  for (const pb::Node& node : others) {
    const net::Endpoint taken = net::Endpoint::parse(node.address());
    if (!is_same_host(taken.host, endpoint.host) || std::abs(taken.port - endpoint.port) >= ports_per_node) continue;
    refuse(
        fmt::format("its ports would collide with those of {} at {}. Each takes three in a row, so keep them at "
                    "least 3 apart.",
                    node.name(), node.address()));
  }
  return endpoint.text();
}

Config found_cluster(const fs::path& directory, const std::vector<std::string>& addresses) {
  Config root{.directory = directory, .token = fmt::format("taskbag-{:016x}{:016x}", os::random_id(), os::random_id())};
  for (const std::string& address : addresses) {
    root.nodes.push_back(make_node(fmt::format("node{}", root.nodes.size() + 1), checked_address(address, root.nodes)));
  }
  root.founders = root.nodes;
  const os::Fd claim = server::claim_for_daemon(directory);
  refuse_plain_bag(directory);
  const auto is_taken = [&](const pb::Node& node) { return fs::exists(directory / node.name()); };
  if (has_config(directory) || std::ranges::any_of(root.nodes, is_taken)) {
    throw Error(ErrorCode::conflict,
                fmt::format("{} holds a cluster already, or nodes of one. Name another directory with --dir, or give "
                            "this cluster a node with: taskbag cluster add HOST:PORT",
                            directory.string()));
  }
  const Credentials authority = new_authority();
  const std::string key = net::new_key();
  for (const pb::Node& node : root.nodes) write_directory(config_of(node, root), authority, key);
  write_directory(root, authority, key);
  return root;
}

fs::path write_newcomer(const Config& parent, const pb::Node& node) {
  Config config = config_of(node, parent);
  config.founders.clear();
  write_directory(config, read_authority(parent.directory), net::read_access(net::access_path(parent.directory)).key);
  return config.directory;
}

void refuse_plain_bag(const fs::path& directory) {
  if (has_config(directory) || !server::has_bag(directory)) return;
  throw Error(ErrorCode::conflict,
              fmt::format("{} holds a single server's bag. Name a new directory with --dir. To move the bag into the "
                          "cluster afterwards, see: taskbag restore --help",
                          directory.string()));
}

}  // namespace taskbag::cluster
