#include "workflow/http_call.h"

#include <boost/json/serialize.hpp>

#include <algorithm>
#include <cctype>

#include "os/text.h"
#include "workflow/command.h"
#include "workflow/refusal.h"
#include "workflow/spelling.h"

namespace taskbag::workflow {

namespace {

constexpr std::size_t method_bytes = 32;

bool is_alnum_or(char c, std::string_view others) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || others.find(c) != std::string_view::npos;
}

bool is_token(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) { return is_alnum_or(c, "!#$%&'*+-.^_`|~"); });
}

bool is_control(unsigned char c) { return c < ' ' || c == 0x7f; }

void check_size(std::string_view what, std::size_t bytes, std::size_t most) {
  if (bytes > most) refuse("A call's {} can have at most {}. Send less.", what, os::format_size(most));
}

void check_url(std::string_view url) {
  check_size("URL", url.size(), call_limits::url_bytes);
  if (std::ranges::any_of(url, [](char c) { return c == ' ' || c == '\\' || is_control(c); })) {
    refuse("The URL has a space, a backslash or a control character. Percent-encode it, as in %20.");
  }
  const std::string origin = origin_of(url);
  if (!origin.starts_with("http://") && !origin.starts_with("https://")) {
    refuse("The URL must start with http:// or https://.");
  }
  if (origin.ends_with('/')) refuse("The URL names no host. Write one, as in https://example.org/.");
  if (origin.find('@') != std::string::npos) {
    refuse("The URL holds a user or a password, which reports would show. Send an Authorization header.");
  }
}

void check_header(std::string_view line) {
  const std::string_view name = line.substr(0, line.find(':'));
  if (name.size() == line.size() || !is_token(name)) refuse(R"(A header is malformed. Write it as "Name: value".)");
  if (std::ranges::any_of(line, [](char c) { return c != '\t' && is_control(c); })) {
    refuse("The header {} has a line break or another control character. Remove it.", name);
  }
  if (fold_case(name) == "content-length" || fold_case(name) == "transfer-encoding") {
    refuse("The header {} follows from the body. Leave it out.", name);
  }
}

std::string percent_encoded(std::string_view text, std::string_view spared) {
  std::string encoded;
  for (const char c : text) {
    encoded += is_alnum_or(c, spared) ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return encoded;
}

// Each of these gives a value as it must follow the text `before`.
using Escape = std::string (*)(std::string_view before, std::string_view value);

std::string as_it_is(std::string_view /*before*/, std::string_view value) { return std::string(value); }

std::string in_form(std::string_view /*before*/, std::string_view value) { return percent_encoded(value, "-._~"); }

std::string in_url(std::string_view before, std::string_view value) {
  if (before.empty()) return std::string(value);
  return before.find('?') != std::string_view::npos ? in_form(before, value) : percent_encoded(value, "-._~/:");
}

std::string in_json(std::string_view /*before*/, std::string_view value) {
  const std::string quoted = boost::json::serialize(boost::json::string_view(value));
  return quoted.substr(1, quoted.size() - 2);
}

// A worker would take ${NAME} for one of its variables.
std::string in_header(std::string_view /*before*/, std::string_view value) {
  std::string escaped;
  for (const char c : value) escaped += c == '$' ? "${$}" : std::string(1, c);
  return escaped;
}

std::string fill(const pb::Template::Word& word, std::span<const Values> row, Escape escape) {
  std::string text;
  pb::Template::Word single;
  single.add_pieces();
  for (const pb::Template::Piece& piece : word.pieces()) {
    std::string part;
    *single.mutable_pieces(0) = piece;
    expand_word(single, row, part);
    text += piece.has_column() ? escape(text, part) : part;
  }
  return text;
}

Escape in_body(const pb::HttpCall& call, const pb::Template::Word& body) {
  const std::string type = fold_case(find_header(call.headers(), "content-type").value_or(""));
  if (body.pieces_size() == 1) return as_it_is;
  if (type.find("json") != std::string::npos) return in_json;
  return type.starts_with("application/x-www-form-urlencoded") ? in_form : as_it_is;
}

}  // namespace

void check_call(const pb::HttpCall& call) {
  if (!is_token(method_of(call)) || call.method().size() > method_bytes || call.method() == "CONNECT") {
    refuse("The method cannot be sent. Write one word, such as GET, POST, PUT or DELETE.");
  }
  check_url(call.url());
  std::size_t header_bytes = 0;
  for (const std::string& line : call.headers()) {
    check_header(line);
    header_bytes += line.size();
  }
  check_size("headers", header_bytes, call_limits::header_bytes);
  check_size("body", call.body().size(), call_limits::body_bytes);
  if (call.method() == "HEAD" && !call.body().empty()) refuse("A HEAD call has no body. Leave it out.");
}

void check_call_of(const pb::Step& step) {
  const pb::Command& command = step.command();
  if (!command.has_http()) return;
  try {
    if (!command.argv().empty() || command.has_sleep()) refuse("It has both a call and a program. Remove one.");
    check_call(command.http());
  } catch (const Error& error) {
    refuse("Task {}: {}", step.id(), error.what());
  }
}

std::string method_of(const pb::HttpCall& call) {
  if (!call.method().empty()) return call.method();
  return call.body().empty() ? "GET" : "POST";
}

std::string request_line(const pb::HttpCall& call) { return method_of(call) + " " + call.url(); }

std::string origin_of(std::string_view url) {
  const std::size_t slashes = url.find("://");
  if (slashes == std::string_view::npos) return {};
  return fold_case(url.substr(0, url.find_first_of("/?#", slashes + 3)));
}

Header split_header(std::string_view line) {
  const std::string_view name = line.substr(0, line.find(':'));
  return {fold_case(name), trim(line.substr(std::min(line.size(), name.size() + 1)))};
}

std::optional<std::string_view> find_header(const google::protobuf::RepeatedPtrField<std::string>& headers,
                                            std::string_view name) {
  for (const std::string& line : headers) {
    if (const Header header = split_header(line); header.name == name) return header.value;
  }
  return std::nullopt;
}

pb::HttpCall expand_call(const pb::Template& words, std::span<const Values> row) {
  pb::HttpCall call;
  call.set_method(fill(words.words(0), row, as_it_is));
  call.set_url(fill(words.words(1), row, in_url));
  for (int index = 3; index < words.words_size(); ++index) call.add_headers(fill(words.words(index), row, in_header));
  call.set_body(fill(words.words(2), row, in_body(call, words.words(2))));
  return call;
}

}  // namespace taskbag::workflow
