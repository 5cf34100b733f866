#include "cli/pipeline.h"

namespace taskbag::cli {

void Pipeline::send(pb::Request request) {
  const auto slot = replies_.emplace_back(std::make_shared<std::optional<pb::Reply>>());
  bag_.session().request(std::move(request), [slot](pb::Reply& reply) { *slot = std::move(reply); });
}

pb::Reply Pipeline::receive() {
  const auto slot = std::move(replies_.front());
  replies_.pop_front();
  bag_.loop().run_until([&] { return slot->has_value(); });
  pb::Reply reply = std::move(*slot).value_or(pb::Reply());
  client::check(reply);
  return reply;
}

void Pipeline::call_each(std::vector<pb::Request> requests, const std::function<void(pb::Reply)>& visit) {
  constexpr std::size_t window = 32;  // The server takes them in one turn, while others wait.
  for (pb::Request& request : requests) {
    send(std::move(request));
    if (replies_.size() == window) visit(receive());
  }
  while (!empty()) visit(receive());
}

}  // namespace taskbag::cli
