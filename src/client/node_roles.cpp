#include "client/node_roles.h"

#include <algorithm>

namespace taskbag::client {

NodeRoles::NodeRoles(net::Loop& loop, net::Access access, std::vector<pb::Node> nodes, std::function<void()> on_news)
    : loop_(loop), access_(std::move(access)), nodes_(std::move(nodes)), on_news_(std::move(on_news)) {
  dial_all();
}

void NodeRoles::dial_all() {
  for (const pb::Node& node : nodes_) {
    Contact& contact = contacts_[node.address()];
    if (contact.link) continue;
    const auto on_status = [this, address = node.address()](const pb::NodeStatus& status) {
      hear(address, status);
      if (on_news_) on_news_();
    };
    const auto on_down = [this, &contact](const Error& error) {
      contact.status.reset();
      contact.trouble = error;
      if (on_news_) on_news_();
    };
    contact.link.emplace(loop_, node.address(), access_, NodeLink::Handlers{on_status, on_down});
  }
}

void NodeRoles::hear(const std::string& address, const pb::NodeStatus& status) {
  contacts_.at(address).status = status;
  const bool leads = status.role() == pb::NodeStatus::LEADER;
  if (status.nodes().empty() || (has_leaders_list_ && !leads)) return;
  has_leaders_list_ = leads;
  nodes_.assign(status.nodes().begin(), status.nodes().end());
  dial_all();
  // A node that has been removed is not dialled for ever.
  std::erase_if(contacts_, [&](const auto& entry) {
    return leads && !entry.second.status && std::ranges::count(nodes_, entry.first, &pb::Node::address) == 0;
  });
}

bool NodeRoles::knows_all() const {
  return std::ranges::all_of(
      nodes_, [&](const pb::Node& node) { return status_of(node) || contacts_.at(node.address()).trouble; });
}

void NodeRoles::check_key() const {
  if (std::ranges::any_of(nodes_, [&](const pb::Node& node) { return status_of(node) != nullptr; })) return;
  for (const auto& [address, contact] : contacts_) {
    if (contact.trouble && contact.trouble->code() == ErrorCode::denied) throw Error(*contact.trouble);
  }
}

const pb::NodeStatus* NodeRoles::status_of(const pb::Node& node) const {
  const auto contact = contacts_.find(node.address());
  return contact != contacts_.end() && contact->second.status ? &*contact->second.status : nullptr;
}

std::string_view NodeRoles::role_of(const pb::Node& node) const {
  const pb::NodeStatus* status = status_of(node);
  if (status == nullptr) return "down";
  if (const auto first = leader(); first && first->address() == node.address()) return "leader";
  return status->role() == pb::NodeStatus::CANDIDATE ? "candidate" : "follower";
}

std::string NodeRoles::trouble_of(const pb::Node& node) const {
  const Contact& contact = contacts_.at(node.address());
  if (contact.status) return contact.status->trouble();
  return contact.trouble ? contact.trouble->what() : "It does not answer.";
}

std::optional<pb::Node> NodeRoles::leader() const {
  std::uint64_t epoch = 0;
  for (const pb::Node& node : nodes_) {
    if (const pb::NodeStatus* status = status_of(node)) epoch = std::max(epoch, status->epoch());
  }
  for (const pb::Node& node : nodes_) {
    const pb::NodeStatus* status = status_of(node);
    if (status != nullptr && status->role() == pb::NodeStatus::LEADER && status->epoch() == epoch) return node;
  }
  return std::nullopt;
}

}  // namespace taskbag::client
