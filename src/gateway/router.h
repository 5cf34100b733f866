#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gateway/scopes.h"
#include "http/exchange.h"
#include "taskbag/units.h"
#include "view/json.h"

namespace taskbag::gateway {

using Parameters = std::vector<std::pair<std::string, std::string>>;

// A request that has found its route and shown its right. It lasts until the handler returns; copy the exchange to
// answer later. Its readers throw a 400 that names the parameter.
struct Call {
  // What stood for {name} in the route's path, decoded.
  const std::string& path(std::string_view name) const;
  std::optional<std::string_view> query(std::string_view name) const;
  std::optional<std::int64_t> integer(std::string_view name, std::int64_t least,
                                      std::int64_t most = std::numeric_limits<std::int64_t>::max()) const;
  std::optional<Duration> duration(std::string_view name, Duration most) const;
  std::optional<Time> time(std::string_view name) const;

  http::Request& request;
  const http::Exchange& exchange;
  const Token* token = nullptr;  // Null on a route that needs none.
  Parameters path_parameters;
  Parameters query_parameters;
};

struct Route {
  std::string method;
  std::string path;  // Such as "/v1/jobs/{job}".
  Right right = Right::admin;
  // For a right that is to one queue or interface: its name, or a {parameter} of the path that holds it.
  std::string subject;
  std::vector<std::string> query;  // The parameters that it takes. Any other is refused.
  // What it throws is sent as a problem: see http::current_problem().
  std::function<void(Call&)> handler;
  bool works_cut_off = false;  // While the bag is away, it takes the tokens that were good when it left.
};

class Tokens;

// Finds a request's route and checks its token: 404, 405, 401 and 403 come from here.
class Router {
 public:
  explicit Router(const Tokens& tokens) : tokens_(tokens) {}

  // Throws `bad_input` if it could not be told from one that is there.
  void add(Route route);
  // Throws what handle() would for a request with this head.
  void check(const http::Request& request) const;
  void handle(http::Request& request, const http::Exchange& exchange) const;

 private:
  struct Entry {
    Route route;
    std::vector<std::string> segments;
  };
  struct Match {
    const Route* route = nullptr;
    const Token* token = nullptr;
    Parameters path;
    Parameters query;
  };

  Match match(const http::Request& request) const;

  const Tokens& tokens_;
  std::vector<Entry> entries_;
};

inline http::Response json_response(const Json& body, int status = 200) {
  return {status, "application/json", body.line()};
}

// For a name within a path or a header.
std::string percent_encoded(std::string_view text);

}  // namespace taskbag::gateway
