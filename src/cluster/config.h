#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "etcd/client.h"
#include "net/tcp.h"
#include "proto/model.pb.h"

namespace taskbag::cluster {

using Nodes = std::vector<pb::Node>;

inline constexpr std::uint64_t member_quota = 8 * GiB;

// What cluster.json says, in a cluster's root or in a node's directory.
struct Config {
  std::filesystem::path directory;
  pb::Node self;  // With no name in the root.
  Nodes nodes;    // As last seen in etcd.
  // Where the nodes run etcd themselves:
  std::string token;
  Nodes founders;  // Those that `cluster init` named. Empty in a node that knows the cluster to be founded.
  // Where they use someone else's:
  std::optional<etcd::Place> external;

  bool is_root() const { return self.name().empty(); }
  // Its own member comes first.
  std::vector<std::string> etcd_urls(const Nodes& present) const;
  etcd::Place place() const;
};

bool has_config(const std::filesystem::path& directory);
Config read_config(const std::filesystem::path& directory);
void write_config(const Config& config);
// Brings cluster.json and the access files up to date.
void record_nodes(Config& config, const Nodes& nodes);

pb::Node make_node(const std::string& name, const std::string& address);
bool is_same(const pb::Node& one, const pb::Node& other);
bool includes(const Nodes& nodes, const pb::Node& node);
// By its name or its address. Throws `unknown_name`.
pb::Node find_node(const Nodes& nodes, std::string_view name);
std::vector<std::string> addresses_of(const Nodes& nodes);

// A node's member takes the two ports above the node's own.
enum class Port : std::uint8_t { client = 1, peer = 2 };
net::Endpoint member_endpoint(const pb::Node& node, Port port);
std::string member_url(const pb::Node& node, Port port);

}  // namespace taskbag::cluster
