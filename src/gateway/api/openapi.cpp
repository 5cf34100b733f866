#include "gateway/ingest/route.h"
#include "gateway/parts.h"

namespace taskbag::gateway {

namespace {

constexpr const char* document =
#include "embedded/openapi.json.inc"
    ;

std::string document_with(const std::vector<ingest::Route>& routes) {
  constexpr std::string_view opening = R"("paths": {)";
  std::string text = document;
  if (routes.empty()) return text;
  std::string paths = ingest::openapi_paths(routes).text().substr(1);
  paths.back() = ',';
  return text.insert(text.find(opening) + opening.size(), paths);
}

}  // namespace

Part add_openapi(const Context& context, const std::vector<ingest::Route>& routes) {
  const auto describe = [response = http::Response{200, "application/json", document_with(routes)}](Call& call) {
    call.exchange.respond(response);
  };
  context.router.add({"GET", "/openapi.json", Right::none, "", {}, describe});
  return nullptr;
}

}  // namespace taskbag::gateway
