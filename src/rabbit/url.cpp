#include "rabbit/url.h"

#include <amqp.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "rabbit/frames.h"
#include "taskbag/error.h"

namespace taskbag::rabbit {

namespace {

[[noreturn]] void refuse(std::string_view flaw) {
  throw Error(ErrorCode::bad_input, fmt::format("The broker's URL {}.", flaw));
}

std::string unescaped(std::string_view text) {
  std::string plain;
  for (std::size_t at = 0; at < text.size(); ++at) {
    auto byte = static_cast<unsigned char>(text[at]);
    if (byte == '%') {
      const std::string_view digits = text.substr(at + 1, 2);
      if (std::from_chars(digits.begin(), digits.end(), byte, 16).ptr != digits.begin() + 2) {
        refuse("has a % that is not followed by two hexadecimal digits");
      }
      at += 2;
    }
    plain += static_cast<char>(byte);
  }
  return plain;
}

template <class Number>
Number number_for(std::string_view name, std::string_view value) {
  Number number = 0;
  const auto [end, error] = std::from_chars(value.begin(), value.end(), number);
  if (error != std::errc() || end != value.end()) {
    refuse(fmt::format("must give {} as a whole number up to {}", name, std::numeric_limits<Number>::max()));
  }
  return number;
}

bool is_second_choice(std::string_view name, std::string_view value, std::string_view first, std::string_view second) {
  if (value != first && value != second) refuse(fmt::format("must give {} as {} or {}", name, first, second));
  return value == second;
}

void set_parameter(Url& url, std::string_view name, const std::string& value) {
  const auto tls = [&]() -> TlsOptions& {
    if (!url.tls) refuse(fmt::format("sets {}, which needs TLS. Begin it with amqps://", name));
    return *url.tls;
  };
  if (name == "heartbeat") {
    url.heartbeat_seconds = number_for<std::uint16_t>(name, value);
  } else if (name == "connection_timeout") {
    url.connection_timeout = std::chrono::milliseconds(number_for<std::uint32_t>(name, value));
    if (url.connection_timeout == Duration()) url.connection_timeout = forever;
  } else if (name == "auth_mechanism") {
    url.logs_in_by_certificate = is_second_choice(name, value, "plain", "external");
  } else if (name == "cacertfile") {
    tls().authorities_file = value;
  } else if (name == "certfile") {
    tls().certificate_file = value;
  } else if (name == "keyfile") {
    tls().key_file = value;
  } else if (name == "password") {
    tls().key_password = value;
  } else if (name == "server_name_indication") {
    if (value.empty()) refuse("has an empty server_name_indication");
    tls().server_name = value;
  } else if (name == "verify") {
    tls().verifies = is_second_choice(name, value, "verify_none", "verify_peer");
  } else {
    refuse(
        "has a parameter other than heartbeat, connection_timeout, auth_mechanism, cacertfile, certfile, keyfile, "
        "password, server_name_indication and verify");
  }
}

}  // namespace

Url Url::parse(std::string_view text) {
  std::string front(text.substr(0, text.find('?')));
  std::string_view query = text.substr(std::min(front.size() + 1, text.size()));
  amqp_connection_info parts{};
  if (::amqp_parse_url(front.data(), &parts) != AMQP_STATUS_OK || query.find('@') != std::string_view::npos) {
    refuse("is not of the form amqp[s]://USER:PASSWORD@HOST:PORT/VHOST. Within a part, percent-encode @ : / ? and %");
  }
  Url url{.endpoint = {parts.host, static_cast<std::uint16_t>(parts.port)},
          .user = parts.user,
          .password = parts.password,
          .vhost = *parts.vhost == '\0' ? "/" : parts.vhost};
  if (url.vhost.size() > short_text_bytes) refuse("has a vhost of more than 255 bytes");
  if (parts.ssl != 0) url.tls = TlsOptions{.server_name = url.endpoint.host};
  while (!query.empty()) {
    const std::string_view pair = query.substr(0, query.find('&'));
    const std::string_view name = pair.substr(0, pair.find('='));
    set_parameter(url, name, unescaped(pair.substr(std::min(name.size() + 1, pair.size()))));
    query.remove_prefix(std::min(pair.size() + 1, query.size()));
  }
  return url;
}

}  // namespace taskbag::rabbit
