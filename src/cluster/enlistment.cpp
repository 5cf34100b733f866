#include "cluster/enlistment.h"

#include <fmt/core.h>

#include "etcd/registry.h"
#include "net/access.h"
#include "taskbag/error.h"

namespace taskbag::cluster {

namespace {

std::string agreed_key(etcd::Client& client, const Config& config, bool has_served) {
  if (!has_served) return etcd::agree_on_key(client, net::new_key());
  std::string key = net::read_access(net::access_path(config.directory)).key;
  if (etcd::value_at(client.commit(etcd::Txn(client).get("key")), 0) == key) return key;
  throw Error(ErrorCode::conflict,
              fmt::format("{} belongs to a bag that is not in this etcd under {}. Check --etcd and --etcd-prefix, or "
                          "name a new directory with --dir.",
                          config.directory.string(), client.place().prefix));
}

void enter(Nodes& nodes, const pb::Node& self, const pb::Node& former_self) {
  if (includes(nodes, self)) return;
  std::erase_if(nodes, [&](const pb::Node& node) { return is_same(node, former_self); });
  for (const pb::Node& node : nodes) {
    if (node.name() != self.name() && node.address() != self.address()) continue;
    throw Error(ErrorCode::conflict,
                fmt::format("The bag already has the node {} at {}. Give this one its own --name and --listen, or "
                            "first run: taskbag cluster remove {}",
                            node.name(), node.address(), node.name()));
  }
  nodes.push_back(self);
}

}  // namespace

void enlist(Config& config, const std::optional<Config>& earlier,
            const std::function<void(const std::string&)>& on_notice) {
  etcd::Client client(config.place(), std::chrono::seconds(1));
  for (bool has_said = false;;) {
    try {
      const std::string key = agreed_key(client, config, earlier.has_value());
      config.nodes = etcd::change_nodes(
          client, [&](Nodes& nodes) { enter(nodes, config.self, earlier ? earlier->self : pb::Node()); });
      net::write_access(config.directory, {.addresses = addresses_of(config.nodes), .key = key});
      write_config(config);
      return;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unreachable) throw;
      if (!std::exchange(has_said, true)) on_notice(fmt::format("waiting for etcd. {}", error.what()));
    }
  }
}

}  // namespace taskbag::cluster
