#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "taskbag/units.h"

namespace taskbag::etcd {

// PEM files. With no authority the system's are trusted, and with no certificate none is shown.
struct TlsFiles {
  std::filesystem::path authority;
  std::filesystem::path certificate;
  std::filesystem::path key;
};

// Throws `bad_input` unless it is http://HOST:PORT or https://HOST:PORT.
std::string host_in(std::string_view url);

// One connection for blocking gRPC calls. It throws `unreachable` if the other end has been silent for
// `patience`, or has gone. It is then of no more use.
class Channel {
 public:
  struct Answer {
    int status = -1;  // gRPC's. 0 is success.
    std::string message;
    std::string body;
  };

  // Returns once the other end has spoken.
  Channel(std::string_view url, const TlsFiles& tls, Duration patience);
  ~Channel();

  // Sends the requests together. They take effect in any order.
  std::vector<Answer> call(std::string_view method, std::span<const std::string> requests, Duration patience);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace taskbag::etcd
