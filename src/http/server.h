#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "http/exchange.h"
#include "http/socket.h"
#include "net/loop.h"

namespace taskbag::http {

// What is thrown out of these is sent as a problem.
struct Handlers {
  // Optional: sees a request's head while its body is still to come, so that it can be refused unread,
  // at once or while the exchange is_receiving().
  std::function<void(const Request&, const Exchange&)> on_head;
  // The request lasts until this returns, and its body may be moved from.
  std::function<void(Request&, const Exchange&)> on_request;
};

// HTTP/1.1 on a loop, within the limits of message.h. A connection's requests are answered one at a time.
class Server {
 public:
  Server(net::Loop& loop, os::Fd listener, std::optional<Certificate> certificate, Handlers handlers);
  ~Server();

  // Takes no more connections, and ends each after its next response.
  void stop();
  // Requests that are under way, but for streams and long polls.
  std::size_t unanswered() const;
  std::size_t connections() const;
  // By the first digit of the status.
  std::uint64_t responses(int hundreds) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace taskbag::http
