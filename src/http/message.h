#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "taskbag/error.h"
#include "taskbag/limits.h"

namespace taskbag::http {

// docs/limits.md lists the same.
namespace limits {

inline constexpr std::size_t header_bytes = 16 * KiB;
inline constexpr std::size_t body_bytes = taskbag::limits::payload_bytes;
inline constexpr std::size_t buffered_bytes = 256 * MiB;  // The bodies of all unanswered requests together.
inline constexpr std::size_t unread_bytes = 4 * MiB;      // Of a stream whose client is behind.
inline constexpr std::size_t connections = 20'000;
// A request must arrive, and a response be read, within the first of these and a second for each so many bytes.
inline constexpr Duration transfer = std::chrono::seconds(10);
inline constexpr std::size_t slowest_rate = 16 * KiB;
inline constexpr Duration idle = std::chrono::minutes(2);

}  // namespace limits

struct Request {
  // Of the first one with that name, in any case.
  std::optional<std::string_view> header(std::string_view name) const;

  std::string method;
  std::string target;  // The path and the query, as they were sent.
  std::string body;
  std::string headers;  // Lines of "name:value", each after a line feed, with names in lower case.
};

struct Response {
  int status = 200;
  std::string_view content_type;
  std::string body;
  std::string headers;  // Lines that end in CRLF. Nothing that a user wrote goes in here unencoded.
};

// An RFC 9457 problem. Overload gets a Retry-After. `field` names the part of the request that is at fault.
Response problem(int status, std::string_view detail, std::string_view field = {});
Response problem(const Error& error);

// Thrown by a handler, it is sent as a problem.
class Refusal : public std::runtime_error {
 public:
  Refusal(int status, const std::string& detail, std::string field = {})
      : std::runtime_error(detail), status_(status), field_(std::move(field)) {}

  Refusal with_header(const std::string& line) && {
    headers_ += line + "\r\n";
    return std::move(*this);
  }
  Response response() const;

 private:
  int status_;
  std::string field_;
  std::string headers_;
};

// The response for the exception that is being handled: a Refusal, a taskbag::Error by its code, or else 500.
Response current_problem();

}  // namespace taskbag::http
