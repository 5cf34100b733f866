#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "rabbit/url.h"

struct ssl_st;

namespace taskbag::rabbit {

// The client's end of TLS with certificates. It does no input or output, but appends what must be sent to `wire`.
// It throws a clause about the broker: `denied` for a certificate that either end refuses, and else `unreachable`.
class Tls {
 public:
  // Reads the files anew, so a renewed certificate counts from the next connection. Throws `bad_input`.
  explicit Tls(const TlsOptions& options);

  // Text waits until the broker has proved who it is.
  void encrypt(std::string_view text, std::string& wire);
  void decrypt(std::string_view received, std::string& text, std::string& wire);

 private:
  void advance(std::string& wire);
  void check(int result) const;

  std::unique_ptr<ssl_st, void (*)(ssl_st*)> ssl_;
  std::string waiting_;
};

}  // namespace taskbag::rabbit
