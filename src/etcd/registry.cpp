#include "etcd/registry.h"

#include "etcd/parts.h"
#include "proto/cluster.pb.h"

namespace taskbag::etcd {

std::vector<pb::Node> change_nodes(Client& client, const std::function<void(std::vector<pb::Node>&)>& change) {
  for (;;) {
    const std::string old(value_at(client.commit(Txn(client).get(nodes_key)), 0));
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
  const api::TxnResponse response = client.commit(Txn(client).if_equal("key", "").put("key", proposal).else_get("key"));
  return response.succeeded() ? proposal : std::string(value_at(response, 0));
}

}  // namespace taskbag::etcd
