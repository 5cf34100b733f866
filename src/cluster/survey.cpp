#include "cluster/survey.h"

#include <algorithm>
#include <memory>

#include "client/line.h"
#include "os/clock.h"

namespace taskbag::cluster {

namespace {

using namespace std::chrono_literals;

constexpr Duration time_to_speak = 1s;
constexpr Duration time_to_answer = 30s;  // Hashing a large bag takes a while.
constexpr Duration time_to_agree = 3s;

}  // namespace

Survey::Survey(net::Access access, Nodes nodes) : access_(std::move(access)), nodes_(std::move(nodes)) { dial_all(); }

void Survey::dial_all() {
  for (const std::string& address : addresses_of(nodes_)) {
    Contact& contact = contacts_[address];
    if (contact.link) continue;
    contact.link.emplace(loop_, address, access_,
                         client::NodeLink::Handlers{
                             .on_status = [this, address](const pb::NodeStatus& status) { hear(address, status); },
                             .on_down =
                                 [&contact](const Error& error) {
                                   contact.status.reset();
                                   contact.trouble = error;
                                 }});
  }
}

void Survey::hear(const std::string& address, const pb::NodeStatus& status) {
  contacts_.at(address).status = status;
  const bool leads = status.role() == pb::NodeStatus::LEADER;
  if (status.nodes().empty() || (has_leaders_list_ && !leads)) return;
  has_leaders_list_ = leads;
  nodes_.assign(status.nodes().begin(), status.nodes().end());
  dial_all();
}

bool Survey::await(const std::function<bool()>& condition, Duration patience) {
  bool is_late = false;
  net::Timer timer(loop_, [&] { is_late = true; });
  timer.after(patience);
  loop_.run_until([&] { return is_late || condition(); });
  return condition();
}

void Survey::take() {
  const auto is_known = [&](const pb::Node& node) { return status_of(node) || contacts_.at(node.address()).trouble; };
  await([&] { return std::ranges::all_of(nodes_, is_known); }, time_to_speak);
  if (std::ranges::any_of(nodes_, [&](const pb::Node& node) { return status_of(node) != nullptr; })) return;
  for (const auto& [address, contact] : contacts_) {
    if (contact.trouble && contact.trouble->code() == ErrorCode::denied) throw Error(*contact.trouble);
  }
}

const pb::NodeStatus* Survey::status_of(const pb::Node& node) const {
  const std::optional<pb::NodeStatus>& status = contacts_.at(node.address()).status;
  return status ? &*status : nullptr;
}

std::string Survey::trouble_of(const pb::Node& node) const {
  const Contact& contact = contacts_.at(node.address());
  if (contact.status) return contact.status->trouble();
  return contact.trouble ? contact.trouble->what() : "It does not answer.";
}

std::optional<pb::Node> Survey::leader() const {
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

std::map<std::string, pb::Digest> Survey::digests() {
  pb::Request request;
  request.mutable_digest();
  for (const Duration start = os::uptime();; await([] { return false; }, 50ms)) {
    const auto replies = std::make_shared<std::map<std::string, pb::Reply>>();  // A late one may outlive this call.
    std::size_t asked = 0;
    for (const pb::Node& node : nodes_) {
      if (status_of(node) == nullptr) continue;
      ++asked;
      contacts_.at(node.address()).link->request(request, [replies, address = node.address()](pb::Reply& reply) {
        (*replies)[address] = reply;
      });
    }
    await([&] { return replies->size() == asked; }, time_to_answer);
    std::map<std::string, pb::Digest> digests;
    for (const auto& [address, reply] : *replies) {
      if (reply.has_digest()) digests[address] = reply.digest();
      if (reply.failure().code() == static_cast<int>(ErrorCode::denied)) {
        throw Error(ErrorCode::denied, reply.failure().message());
      }
    }
    const bool agree = digests.size() == asked && std::ranges::all_of(digests, [&](const auto& entry) {
                         return entry.second.sequence() == digests.begin()->second.sequence();
                       });
    if (agree || os::uptime() - start > time_to_agree) return digests;
  }
}

void Survey::ask_to_step_down(const pb::Node& leader, const std::string& heir) {
  pb::Request request;
  request.set_step_down(heir);
  const auto answer = std::make_shared<pb::Reply>();
  const auto is_answered = std::make_shared<bool>();
  contacts_.at(leader.address()).link->request(std::move(request), [=](pb::Reply& reply) {
    *answer = reply;
    *is_answered = true;
  });
  await([&] { return *is_answered; }, time_to_speak);
  if (answer->has_failure()) throw client::error_in(*answer);
}

}  // namespace taskbag::cluster
