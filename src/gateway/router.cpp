#include "gateway/router.h"

#include <boost/algorithm/string/split.hpp>
#include <boost/url/encode.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "gateway/tokens.h"
#include "os/clock.h"
#include "os/text.h"
#include "taskbag/error.h"

namespace taskbag::gateway {

namespace {

using http::Refusal;

bool is_parameter(std::string_view segment) { return segment.starts_with('{') && segment.ends_with('}'); }
std::string_view name_in(std::string_view parameter) { return parameter.substr(1, parameter.size() - 2); }

const std::string* find(const Parameters& parameters, std::string_view name) {
  const auto found = std::ranges::find(parameters, name, &Parameters::value_type::first);
  return found == parameters.end() ? nullptr : &found->second;
}

template <class Parse>
auto parsed(const Call& call, std::string_view name, Parse parse) -> std::optional<decltype(parse(name))> {
  const std::optional<std::string_view> text = call.query(name);
  try {
    return text ? std::optional(parse(*text)) : std::nullopt;
  } catch (const Error& error) {
    throw Refusal(400, fmt::format("{}: {}", name, error.what()), std::string(name));
  }
}

Parameters query_of(const boost::urls::url_view& url, const Route& route) {
  Parameters query;
  if (!url.has_query()) return query;
  for (const auto& parameter : url.encoded_params()) {
    // A plus stays a plus: times have them, and nothing here has spaces.
    std::string name = parameter.key.decode();
    if (name.empty()) continue;
    if (std::ranges::count(route.query, name) == 0) {
      throw Refusal(400,
                    fmt::format(R"(There is no parameter "{:.80}". This takes {}.)", name,
                                route.query.empty() ? "none" : fmt::to_string(fmt::join(route.query, ", "))),
                    name);
    }
    if (find(query, name) != nullptr) throw Refusal(400, name + " is given twice.", name);
    query.emplace_back(std::move(name), parameter.value.decode());
  }
  return query;
}

}  // namespace

const std::string& Call::path(std::string_view name) const { return *find(path_parameters, name); }

std::optional<std::string_view> Call::query(std::string_view name) const {
  const std::string* value = find(query_parameters, name);
  return value != nullptr ? std::optional<std::string_view>(*value) : std::nullopt;
}

std::optional<std::int64_t> Call::integer(std::string_view name, std::int64_t least, std::int64_t most) const {
  return parsed(*this, name, [&](std::string_view text) {
    std::int64_t number = 0;
    const auto [end, fault] = std::from_chars(text.begin(), text.end(), number);
    if (fault == std::errc() && end == text.end() && number >= least && number <= most) return number;
    throw Error(ErrorCode::bad_input,
                fmt::format(R"("{:.80}" is not a whole number from {} to {}.)", text, least, most));
  });
}

std::optional<Duration> Call::duration(std::string_view name, Duration most) const {
  return parsed(*this, name, [&](std::string_view text) {
    const Duration time = os::parse_duration(text);
    if (time <= most) return time;
    throw Error(ErrorCode::bad_input, fmt::format("it can be at most {}.", os::format_duration(most)));
  });
}

std::optional<Time> Call::time(std::string_view name) const {
  return parsed(*this, name, [](std::string_view text) { return os::parse_time(text, os::now()); });
}

void Router::add(Route route) {
  Entry entry{std::move(route)};
  boost::split(entry.segments, entry.route.path.substr(1), [](char mark) { return mark == '/'; });
  const auto overlap = [](const std::string& a, const std::string& b) {
    return a == b || is_parameter(a) || is_parameter(b);
  };
  for (const Entry& other : entries_) {
    if (other.route.method != entry.route.method || !std::ranges::equal(other.segments, entry.segments, overlap))
      continue;
    throw Error(ErrorCode::bad_input, fmt::format("{} {} cannot be told from {}. Give it a fixed part of its own.",
                                                  entry.route.method, entry.route.path, other.route.path));
  }
  entries_.push_back(std::move(entry));
}

Router::Match Router::match(const http::Request& request) const {
  const auto url = request.target.starts_with('/') ? boost::urls::parse_origin_form(request.target)
                                                   : boost::urls::parse_absolute_uri(request.target);
  if (!url) throw Refusal(400, "The path or the query is malformed. Percent-encode what is not a letter or a digit.");
  std::vector<std::string> segments;
  segments.reserve(url->encoded_segments().size() + 1);
  for (const auto& segment : url->encoded_segments()) segments.push_back(segment.decode());
  if (segments.empty()) segments.emplace_back();

  const auto fits = [](const std::string& pattern, const std::string& segment) {
    return is_parameter(pattern) ? !segment.empty() : pattern == segment;
  };
  std::vector<std::string_view> methods;
  for (const auto& [route, patterns] : entries_) {
    if (!std::ranges::equal(patterns, segments, fits)) continue;
    if (route.method != request.method) {
      methods.emplace_back(route.method);
      continue;
    }
    Match match{&route};
    for (std::size_t i = 0; i < patterns.size(); ++i) {
      if (is_parameter(patterns[i])) match.path.emplace_back(name_in(patterns[i]), std::move(segments[i]));
    }
    if (route.right != Right::none) {
      match.token = &tokens_.authenticate(request, route.works_cut_off);
      match.token->check(route.right,
                         is_parameter(route.subject) ? *find(match.path, name_in(route.subject)) : route.subject);
    }
    match.query = query_of(*url, route);
    return match;
  }
  if (methods.empty()) throw Refusal(404, "There is nothing at this path. /openapi.json lists what there is.");
  const std::string allowed = fmt::to_string(fmt::join(methods, ", "));
  throw Refusal(405, fmt::format("This path takes {}.", allowed)).with_header("Allow: " + allowed);
}

void Router::check(const http::Request& request) const {
  // Or clients with no token could take up the room that all bodies share.
  if (match(request).token == nullptr && request.method == "GET") throw Refusal(400, "This path takes no body.");
}

void Router::handle(http::Request& request, const http::Exchange& exchange) const {
  Match found = match(request);
  Call call{request, exchange, found.token, std::move(found.path), std::move(found.query)};
  found.route->handler(call);
}

std::string percent_encoded(std::string_view text) { return boost::urls::encode(text, boost::urls::unreserved_chars); }

}  // namespace taskbag::gateway
