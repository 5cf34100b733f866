#include "cluster/survey.h"

#include <algorithm>
#include <memory>

#include "client/line.h"
#include "os/clock.h"

namespace taskbag::cluster {

namespace {

using namespace std::chrono_literals;

constexpr Duration time_to_answer = 30s;  // Hashing a large bag takes a while.
constexpr Duration time_to_agree = 3s;

}  // namespace

Survey::Survey(net::Access access, Nodes nodes) : NodeRoles(member, std::move(access), std::move(nodes)) {}

bool Survey::await(const std::function<bool()>& condition, Duration patience) {
  bool is_late = false;
  net::Timer timer(member, [&] { is_late = true; });
  timer.after(patience);
  member.run_until([&] { return is_late || condition(); });
  return condition();
}

void Survey::take() {
  await([&] { return knows_all(); }, time_to_speak);
  check_key();
}

std::map<std::string, pb::Digest> Survey::digests() {
  pb::Request request;
  request.mutable_digest();
  for (const Duration start = os::uptime();; await([] { return false; }, 50ms)) {
    const auto replies = std::make_shared<std::map<std::string, pb::Reply>>();  // A late one may outlive this call.
    std::size_t asked = 0;
    for (const pb::Node& node : nodes()) {
      if (status_of(node) == nullptr) continue;
      ++asked;
      link_to(node).request(request,
                            [replies, address = node.address()](pb::Reply& reply) { (*replies)[address] = reply; });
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
  link_to(leader).request(std::move(request), [=](pb::Reply& reply) {
    *answer = reply;
    *is_answered = true;
  });
  await([&] { return *is_answered; }, time_to_speak);
  if (answer->has_failure()) throw client::error_in(*answer);
}

}  // namespace taskbag::cluster
