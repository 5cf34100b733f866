#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "http/message.h"

namespace taskbag::http {

class Connection;

// The way to answer one request, now or later, on the loop's thread. It is cheap to copy, and does nothing once the
// request is answered or its client has gone. Each request must be answered in the end.
class Exchange {
 public:
  Exchange(std::weak_ptr<Connection> connection, std::uint64_t serial)
      : connection_(std::move(connection)), serial_(serial) {}

  bool is_open() const { return open() != nullptr; }
  // The request's body is still to come, so no handler has acted on it.
  bool is_receiving() const;
  // If a stream has begun, this cuts it off, so that the client sees that it is incomplete.
  void respond(const Response& response) const;
  // Runs `step`, and answers with a problem if it throws.
  template <class Step>
  void attempt(const Step& step) const {
    try {
      step();
    } catch (const std::exception&) {
      respond(current_problem());
    }
  }

  // A response in pieces: its head and the first, any more, and the end. A client that falls limits::unread_bytes
  // behind is cut off, so a long stream writes its next piece from when_drained().
  void begin(const Response& response) const;
  void write(std::string_view piece) const;
  void end() const;
  // Calls it once, in a later turn, when all that was written has left.
  void when_drained(std::function<void()> callback) const;
  // Calls it if the client goes, or is cut off, before the response has ended.
  void when_gone(std::function<void()> callback) const;

 private:
  std::shared_ptr<Connection> open() const;

  std::weak_ptr<Connection> connection_;
  std::uint64_t serial_;
};

}  // namespace taskbag::http
