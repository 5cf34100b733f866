#include <algorithm>

#include "gateway/parts.h"

namespace taskbag::gateway {

namespace {

struct File {
  std::string_view name;
  std::string_view text;
};

// NOLINTNEXTLINE(*-avoid-c-arrays): the build says how many there are.
constexpr File files[]{
#include "embedded/web.inc"
};

// The pages can reach nothing but this gateway, and the browser refuses to turn any string into markup or code.
constexpr std::string_view headers =
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'\r\n"
    "X-Content-Type-Options: nosniff\r\n"
    "Referrer-Policy: no-referrer\r\n"
    "Cross-Origin-Opener-Policy: same-origin\r\n"
    "Cache-Control: no-cache\r\n";

std::string_view type_of(std::string_view name) {
  return name.ends_with(".js")    ? "text/javascript; charset=utf-8"
         : name.ends_with(".css") ? "text/css; charset=utf-8"
         : name.ends_with(".svg") ? "image/svg+xml"
                                  : "text/html; charset=utf-8";
}

void send_file(const Call& call, std::string_view name) {
  const auto* file = std::ranges::find(files, name, &File::name);
  if (file == std::end(files)) throw http::Refusal(404, "The dashboard has no such file. It starts at /.");
  call.exchange.respond({200, type_of(name), std::string(file->text), std::string(headers)});
}

}  // namespace

Part add_dashboard(const Context& context) {
  const auto abilities = [bag = context.bag](Call& call) {
    call.exchange.respond(json_response(Json::object()
                                            .set("may_control", call.token->may(Right::control))
                                            .set("has_server", bag->welcome().is_daemon())));
  };
  context.router.add({"GET", "/", Right::none, "", {}, [](Call& call) { send_file(call, "index.html"); }});
  context.router.add(
      {"GET", "/web/{file}", Right::none, "", {}, [](Call& call) { send_file(call, call.path("file")); }});
  context.router.add({"GET", "/v1/dashboard", Right::read, "", {}, abilities});
  return nullptr;
}

}  // namespace taskbag::gateway
