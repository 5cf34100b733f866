#pragma once

#include <memory>
#include <string_view>

#include "http/message.h"

namespace taskbag::http {

// Reads one request. It keeps Beast, which is slow to compile, in one source file.
class RequestParser {
 public:
  explicit RequestParser(Request& request);
  ~RequestParser();

  // Starts on the next request.
  void reset();
  // Returns how much it has used. It stops after the head, and after the body. Throws a Refusal.
  std::size_t put(std::string_view bytes);

  bool has_head() const;
  bool is_done() const;
  // These need the head.
  bool is_body_within(std::size_t bytes) const;
  bool keeps_alive() const;
  bool knows_chunks() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace taskbag::http
