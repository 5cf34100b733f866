#pragma once

#include <string_view>

#include "proto/wire.pb.h"
#include "view/json.h"

// Workers and nodes, in JSON.
namespace taskbag::inline view {

Json workers_json(const pb::Workers& workers);
Json node_json(const pb::Node& node);
// `status` is null if the node does not tell it.
Json node_json(const pb::Node& node, std::string_view role, const pb::NodeStatus* status, std::string_view trouble);

}  // namespace taskbag::inline view
