#include "gateway/parts.h"

namespace taskbag::gateway {

namespace {

constexpr const char* document =
#include "embedded/openapi.json.inc"
    ;

}  // namespace

Part add_openapi(const Context& context) {
  const auto describe = [](Call& call) { call.exchange.respond({200, "application/json", document}); };
  context.router.add({"GET", "/openapi.json", Right::none, "", {}, describe});
  return nullptr;
}

}  // namespace taskbag::gateway
