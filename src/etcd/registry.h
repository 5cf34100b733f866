#pragma once

#include <functional>
#include <string>
#include <vector>

#include "etcd/client.h"
#include "proto/cluster.pb.h"

// What the servers of a bag agree on, beside its journal.
namespace taskbag::etcd {

inline constexpr std::string_view nodes_key = "nodes";
inline constexpr std::string_view reign_key = "reign";
inline constexpr std::uint32_t format_version = 1;  // Of all the bag's keys.

// Decodes the value of `reign`. Throws `system` if it names a newer format.
pb::Reign checked_reign(const Client& client, std::string_view value);

// Applies `change` to the list of servers by compare-and-swap, and returns the new list. It may be called again.
std::vector<pb::Node> change_nodes(Client& client, const std::function<void(std::vector<pb::Node>&)>& change);

// The bag's access key: the one that is stored, or else `proposal`, which is then stored.
std::string agree_on_key(Client& client, const std::string& proposal);

}  // namespace taskbag::etcd
