#pragma once

#include <ctime>
#include <optional>
#include <string>

#include "proto/model.pb.h"

namespace taskbag::worker {

// libcurl, loaded on construction: with its thirty libraries it would make every command start several times slower.
class Curl {
 public:
  struct Transfer {
    pb::HttpReply reply;  // Without Set-Cookie.
    std::string fault;    // Why there is no complete reply.
    bool is_too_large = false;
    std::string redirect;  // Where a 3xx points, as a whole URL.
  };

  // Throws `system` if the library is not installed.
  Curl();

  // One request. It blocks, with no time limit of its own.
  Transfer send(const pb::HttpCall& call) const;
  std::optional<std::time_t> parse_date(const std::string& text) const;

 private:
  void* library_;  // Never unloaded.
};

}  // namespace taskbag::worker
