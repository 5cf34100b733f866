#include "http/message.h"

#include <boost/beast/http/status.hpp>

#include <algorithm>

#include "view/json.h"

namespace taskbag::http {

namespace {

int status_for(ErrorCode code) {
  switch (code) {
    case ErrorCode::bad_input:
      return 400;
    case ErrorCode::unknown_name:
      return 404;
    case ErrorCode::conflict:
    case ErrorCode::dead:
      return 409;
    case ErrorCode::expired:
      return 410;
    case ErrorCode::full:
      return 429;
    case ErrorCode::denied:  // It is the gateway's own key that was refused.
      return 502;
    default:
      return 503;
  }
}

}  // namespace

std::optional<std::string_view> Request::header(std::string_view name) const {
  const auto is_alike = [](char asked, char lower) {
    return (asked >= 'A' && asked <= 'Z' ? asked + 32 : asked) == lower;
  };
  for (std::string_view rest = headers; !rest.empty();) {
    const std::string_view line = rest.substr(1, rest.find('\n', 1) - 1);
    rest.remove_prefix(line.size() + 1);
    if (line.size() > name.size() && line[name.size()] == ':' &&
        std::ranges::equal(name, line.substr(0, name.size()), is_alike)) {
      return line.substr(name.size() + 1);
    }
  }
  return std::nullopt;
}

Response problem(int status, std::string_view detail, std::string_view field) {
  namespace beast = boost::beast::http;
  Json body = Json::object().set("title", std::string_view(beast::obsolete_reason(beast::int_to_status(status))));
  body.set("status", status).set("detail", detail);
  if (!field.empty()) body.set("field", field);
  return {status, "application/problem+json", body.line(),
          status == 429 || status == 503 ? "Retry-After: 1\r\n"
          : status == 401                ? "WWW-Authenticate: Bearer\r\n"
                                         : ""};
}

Response problem(const Error& error) { return problem(status_for(error.code()), error.what()); }

Response Refusal::response() const {
  Response response = problem(status_, what(), field_);
  response.headers += headers_;
  return response;
}

Response current_problem() {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return refusal.response();
  } catch (const Error& error) {
    return problem(error);
  } catch (const std::exception& error) {
    return problem(500, error.what());
  }
}

}  // namespace taskbag::http
