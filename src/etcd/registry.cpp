#include "etcd/registry.h"

#include <fmt/core.h>

#include "etcd/parts.h"
#include "taskbag/error.h"

namespace taskbag::etcd {

pb::Reign checked_reign(const Client& client, std::string_view value) {
  auto reign = decoded<pb::Reign>(value);
  if (reign.format() <= format_version) return reign;
  throw Error(ErrorCode::system,
              fmt::format("The bag under {} in etcd has format {}, and this taskbag reads formats up to {}. Use a "
                          "newer taskbag.",
                          client.place().prefix, reign.format(), format_version));
}

std::vector<pb::Node> change_nodes(Client& client, const std::function<void(std::vector<pb::Node>&)>& change) {
  for (;;) {
    const api::TxnResponse state = client.commit(Txn(client).get(nodes_key).get(reign_key));
    checked_reign(client, value_at(state, 1));
    const std::string old(value_at(state, 0));
    auto list = decoded<pb::Nodes>(old);
    std::vector<pb::Node> nodes(list.nodes().begin(), list.nodes().end());
    change(nodes);
    list.mutable_nodes()->Assign(nodes.begin(), nodes.end());
    const std::string value = list.SerializeAsString();
    if (value == old) return nodes;
    Txn txn(client);
    txn.if_equal(nodes_key, old);
    if (client.commit(nodes.empty() ? txn.erase(nodes_key) : txn.put(nodes_key, value)).succeeded()) return nodes;
  }
}

std::string agree_on_key(Client& client, const std::string& proposal) {
  checked_reign(client, value_at(client.commit(Txn(client).get(reign_key)), 0));
  const api::TxnResponse response = client.commit(Txn(client).if_equal("key", "").put("key", proposal).else_get("key"));
  return response.succeeded() ? proposal : std::string(value_at(response, 0));
}

}  // namespace taskbag::etcd
