#include "client/leader_search.h"

#include <algorithm>
#include <ranges>

namespace taskbag::client {

using namespace std::chrono_literals;

namespace {

bool is_refusal(const std::optional<Error>& failure) { return failure && failure->code() == ErrorCode::denied; }

}  // namespace

LeaderSearch::LeaderSearch(net::Loop& loop, net::Access access, pb::Hello hello, Handlers handlers)
    : loop_(loop),
      access_(std::move(access)),
      hello_(std::move(hello)),
      handlers_(std::make_shared<const Handlers>(std::move(handlers))) {
  for (const std::string& address : access_.addresses) add(address);
  set_paces();
}

void LeaderSearch::add(const std::string& address) {
  Node& node = nodes_[address];
  if (node.line) return;
  node.line.emplace(loop_, address, access_, hello_,
                    Line::Handlers{.on_reply = [this, &node](pb::Reply& reply) { receive(node, reply); },
                                   .on_down = [this, &node](const Error& error) { lose(node, error); }});
}

// The access file's addresses stay, since they may be the only ones that this host can reach.
void LeaderSearch::learn(const google::protobuf::RepeatedPtrField<pb::Node>& nodes, bool is_from_leader) {
  for (const pb::Node& node : nodes) add(node.address());
  if (is_from_leader && !nodes.empty()) {
    std::erase_if(nodes_, [&](const auto& entry) {
      return &entry.second != leader_ && std::ranges::count(access_.addresses, entry.first) == 0 &&
             std::ranges::count(nodes, entry.first, &pb::Node::address) == 0;
    });
  }
  set_paces();
}

void LeaderSearch::receive(Node& node, pb::Reply& reply) {
  was_admitted_ = true;
  node.failure.reset();
  if (reply.has_node()) {
    node.trouble = reply.node().trouble();
    if (leader_ == nullptr || leader_ == &node) learn(reply.node().nodes(), leader_ == &node);
    return;
  }
  if (reply.has_welcome() ? !follow(node, reply.welcome()) : leader_ != &node) return;
  const auto handlers = handlers_;
  handlers->on_reply(reply);
}

bool LeaderSearch::follow(Node& node, const pb::Welcome& welcome) {
  node.epoch = welcome.epoch();
  node.trouble.clear();
  if (leader_ != nullptr && node.epoch < leader_->epoch) {
    node.line->hang_up(100ms);  // It has yet to learn that it was deposed.
    return false;
  }
  if (leader_ != nullptr && leader_ != &node) leader_->line->hang_up({});
  leader_ = &node;
  // The same epoch at another address is the same server, which keeps only a client's latest connection.
  for (Node& other : nodes_ | std::views::values) {
    if (&other != &node && other.epoch == node.epoch) other.line->hang_up(Duration::max());
  }
  pulse_ = Duration(welcome.lease()) / 4;
  learn(welcome.nodes(), true);
  return true;
}

void LeaderSearch::lose(Node& node, const Error& error) {
  node.failure = error;
  node.trouble.clear();
  const auto handlers = handlers_;
  if (leader_ == &node) {
    leader_ = nullptr;
    set_paces();
    for (Node& other : nodes_ | std::views::values) other.line->dial_within(other.epoch == node.epoch ? 250ms : 0ms);
    handlers->on_lost();
  } else if (leader_ == nullptr && is_refused()) {
    handlers->on_refused(trouble());
  }
}

// One refusal proves little: another bag may have taken over the address of a node that was removed.
bool LeaderSearch::is_refused() const {
  const auto nodes = nodes_ | std::views::values;
  const auto refusals = static_cast<std::size_t>(std::ranges::count_if(nodes, is_refusal, &Node::failure));
  const bool all_failed = std::ranges::all_of(nodes, [](const Node& node) { return node.failure.has_value(); });
  return 2 * refusals > nodes_.size() || (refusals > 0 && all_failed && !was_admitted_);
}

// While there is a leader, the other lines are left to TCP's own keep-alive.
void LeaderSearch::set_paces() {
  const Duration brisk = std::min<Duration>(pulse_, 1s);
  for (Node& node : nodes_ | std::views::values) {
    if (leader_ == nullptr) {
      node.line->set_pace({.pulse = brisk, .dial_time = brisk});
    } else {
      node.line->set_pace(&node == leader_ ? Line::Pace{.pulse = pulse_} : Line::Pace{.longest_pause = 1s});
    }
  }
}

Error LeaderSearch::trouble() const {
  std::string troubles;
  std::string failures;
  std::optional<Error> refusal;
  bool any_answers = false;
  for (const auto& [address, node] : nodes_) {
    if (is_refusal(node.failure)) refusal = node.failure;
    if (!node.line->is_up()) {
      failures += ' ' + (node.failure ? node.failure->what() : address + " is silent.");
      continue;
    }
    any_answers = true;
    if (node.trouble.empty()) continue;
    troubles += ' ' + address + " says: " + node.trouble + (node.trouble.ends_with('.') ? "" : ".");
  }
  if (refusal && (!any_answers || is_refused())) return *refusal;
  return {ErrorCode::unreachable,
          any_answers ? "The bag has no leader." + troubles + failures + " Start the nodes that are down."
                      : "Cannot reach the bag: no node answers." + failures + " Check that its servers are running."};
}

}  // namespace taskbag::client
