#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "proto/wire.pb.h"

namespace taskbag::net {

// One end of TLS 1.3 with a pre-shared key and a fresh key exchange. There are no certificates: each end proves that
// it has the key. It does no input or output, but appends what must be sent to `wire`.
class Tls {
 public:
  static std::unique_ptr<Tls> client(std::string key, pb::Scope scope);
  // Accepts the admin key, and those that follow from it.
  static std::unique_ptr<Tls> server(std::string admin_key);

  struct State;
  explicit Tls(std::unique_ptr<State> state);
  ~Tls();

  // Text waits until the other end has proved the key.
  void encrypt(std::string_view text, std::string& wire);
  // Takes bytes from the front of `received`, and returns how much of `text` it filled: 0 once it needs more, or fails.
  std::size_t decrypt(std::string_view& received, std::span<char> text, std::string& wire);

  // The scope of the key, once the other end has proved it.
  std::optional<pb::Scope> proven_scope() const;
  // At a server: the first message was made with the key. That is not yet proof, since it may be a copy.
  bool has_shown_key() const;
  // Empty while all is well. Else the rest of a sentence about the other end.
  std::string_view fault() const;

 private:
  bool shake_hands(std::string& wire);
  void note_failure(int result);

  std::unique_ptr<State> state_;
};

}  // namespace taskbag::net
