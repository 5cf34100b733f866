#include "cluster/membership.h"

#include <fmt/format.h>

#include <algorithm>

#include "etcd/registry.h"
#include "taskbag/error.h"

namespace taskbag::cluster {

namespace api = etcd::api;

namespace {

using namespace std::chrono_literals;

constexpr Duration slowest_change = 1s;

api::MemberId id_of(const api::Member& member) {
  api::MemberId id;
  id.set_id(member.id());
  return id;
}

// A node asks about itself when its own member is absent or a learner, so that one comes last.
etcd::Place others_first(const Config& config) {
  etcd::Place place = config.place();
  if (!config.external && !config.is_root()) std::ranges::rotate(place.urls, place.urls.begin() + 1);
  return place;
}

}  // namespace

Membership::Membership(const Config& config, Duration patience)
    : config_(config), client_(others_first(config), patience) {}

Nodes Membership::nodes() {
  return change_nodes([](Nodes&) {});
}

Nodes Membership::change_nodes(const std::function<void(Nodes&)>& change) {
  return etcd::change_nodes(client_, [&](Nodes& nodes) {
    if (nodes.empty()) nodes = config_.nodes;
    change(nodes);
  });
}

Membership::Members Membership::members() {
  nodes();  // A member lists what it knows by itself, and this brings it up to date.
  api::MemberListResponse list;
  client_.call("Cluster/MemberList", api::Empty(), list);
  return {list.members().begin(), list.members().end()};
}

std::optional<api::Member> Membership::member_of(const pb::Node& node) {
  for (const api::Member& member : members()) {
    if (is_member_of(member, node)) return member;
  }
  return std::nullopt;
}

Membership::Members Membership::add_learner(const pb::Node& node) {
  api::MemberAdd request;
  request.add_peer_urls(member_url(node, Port::peer));
  request.set_is_learner(true);
  api::MemberAddResponse added;
  client_.call("Cluster/MemberAdd", request, added, slowest_change);
  return {added.members().begin(), added.members().end()};
}

void Membership::promote(const api::Member& learner) {
  api::Empty done;
  client_.call("Cluster/MemberPromote", id_of(learner), done, slowest_change);
}

void Membership::remove(const api::Member& member) {
  Nodes rest = nodes();
  std::erase_if(rest, [&](const pb::Node& node) { return is_member_of(member, node); });
  client_.set_urls(config_.etcd_urls(rest));
  try {
    api::Empty done;
    client_.call("Cluster/MemberRemove", id_of(member), done, slowest_change);
  } catch (const Error&) {
    // The call may have been sent twice, and have worked the first time.
    if (std::ranges::count(members(), member.id(), &api::Member::id) > 0) throw;
  }
}

std::optional<api::StatusResponse> Membership::status_of(const api::Member& member) const {
  if (member.client_urls().empty()) return std::nullopt;
  try {
    api::StatusResponse status;
    etcd::Client({{member.client_urls(0)}, client_.place().tls}, {})
        .call("Maintenance/Status", api::Empty(), status, slowest_change);
    return status;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void Membership::check_can_spare(const pb::Node& node) {
  std::size_t voters = 0;
  std::vector<std::string> down;
  for (const api::Member& member : members()) {
    if (member.is_learner() || is_member_of(member, node)) continue;
    ++voters;
    if (!status_of(member)) down.push_back(member.name());
  }
  if (voters > 2 * down.size()) return;
  throw Error(ErrorCode::conflict,
              voters == 0
                  ? fmt::format("{} is the only node that holds the bag. Add another and start it first.", node.name())
                  : fmt::format("Without {} there would be no majority, with {} down. Start or remove that first.",
                                node.name(), fmt::join(down, " and ")));
}

void Membership::move_etcd_leader(const pb::Node& from, const pb::Node& to) {
  try {
    Members all = members();
    const auto found = std::ranges::find_if(all, [&](const api::Member& member) { return is_member_of(member, from); });
    if (found == all.end()) return;
    const api::Member old = std::move(*found);
    all.erase(found);
    if (const auto status = status_of(old); !status || status->leader() != old.id()) return;
    std::ranges::partition(all, [&](const api::Member& member) { return is_member_of(member, to); });
    for (const api::Member& heir : all) {
      if (heir.is_learner() || !status_of(heir)) continue;
      api::Empty done;
      etcd::Client({{old.client_urls(0)}, client_.place().tls}, {})
          .call("Maintenance/MoveLeader", id_of(heir), done, slowest_change);
      return;
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): etcd then elects a leader when it needs one.
  }
}

bool is_member_of(const api::Member& member, const pb::Node& node) {
  return std::ranges::count(member.peer_urls(), member_url(node, Port::peer)) > 0;
}

}  // namespace taskbag::cluster
