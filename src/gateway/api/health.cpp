#include "gateway/parts.h"

namespace taskbag::gateway {

Part add_health(const Context& context) {
  const auto report = [&sink = context.sink](Call& call) {
    if (!sink.is_up()) throw http::Refusal(503, "The gateway cannot store tasks now.");
    call.exchange.respond(json_response(Json::object().set("status", "ok")));
  };
  context.router.add({"GET", "/healthz", Right::none, "", {}, report});
  return nullptr;
}

}  // namespace taskbag::gateway
