#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "net/tcp.h"
#include "taskbag/units.h"

namespace taskbag::rabbit {

struct TlsOptions {
  std::string authorities_file;  // By default the system's.
  std::string certificate_file;
  std::string key_file;
  std::string key_password;
  std::string server_name;  // What the broker's certificate must be for.
  bool verifies = true;
};

// Where a broker is and how to log in: an AMQP URI with RabbitMQ's query parameters.
struct Url {
  // Throws `bad_input`, and never quotes the text, any part of which may be a misplaced password.
  static Url parse(std::string_view text);
  // "RabbitMQ at HOST:PORT"
  std::string name() const { return "RabbitMQ at " + endpoint.text(); }

  net::Endpoint endpoint;
  std::string user;
  std::string password;
  std::string vhost;
  std::optional<TlsOptions> tls;
  bool logs_in_by_certificate = false;
  std::optional<std::uint16_t> heartbeat_seconds;  // By default what the broker proposes.
  Duration connection_timeout = std::chrono::seconds(10);
};

}  // namespace taskbag::rabbit
