#include "view/machine_view.h"

#include <algorithm>

namespace taskbag::inline view {

namespace {

Json resources_json(const google::protobuf::RepeatedPtrField<pb::Resource>& resources) {
  Json amounts = Json::object();
  for (const pb::Resource& resource : resources) amounts.set(resource.name(), resource.amount());
  return amounts;
}

}  // namespace

Json workers_json(const pb::Workers& workers) {
  Json list = Json::array();
  for (const pb::Workers::Worker& worker : workers.workers()) {
    const pb::Holder& holder = worker.holder();
    Json entry = Json::object();
    entry.set("name", holder.name())
        .set("state", worker.state())
        .set("pid", holder.pid() != 0 ? Json(holder.pid()) : Json());
    const auto cores = std::ranges::find(holder.resources(), "cores", &pb::Resource::name);
    entry.set("slots", cores != holder.resources().end() ? cores->amount() : 0).set("running", worker.running());
    entry.set("resources", resources_json(holder.resources())).set("used", resources_json(worker.used()));
    entry.set("group", holder.group().empty() ? Json() : Json(holder.group()));
    list.add(entry.set("queues", Json::array_of(worker.queues())));
  }
  return Json::object().set("workers", list);
}

Json node_json(const pb::Node& node) { return Json::object().set("name", node.name()).set("address", node.address()); }

Json node_json(const pb::Node& node, std::string_view role, const pb::NodeStatus* status, std::string_view trouble) {
  const auto fact = [&](auto member) { return status != nullptr ? Json((status->*member)()) : Json(); };
  Json entry = node_json(node).set("role", role).set("epoch", fact(&pb::NodeStatus::epoch));
  entry.set("sequence", fact(&pb::NodeStatus::sequence)).set("etcd_term", fact(&pb::NodeStatus::etcd_term));
  return entry.set("trouble", trouble.empty() ? Json() : Json(trouble));
}

}  // namespace taskbag::inline view
