#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "os/file.h"

struct ssl_ctx_st;
struct ssl_st;

namespace taskbag::http {

// A certificate chain and its key, for TLS 1.2 and later.
class Certificate {
 public:
  // Both are PEM files. Throws `bad_input`.
  Certificate(const std::filesystem::path& chain, const std::filesystem::path& key);

 private:
  friend class Socket;
  std::shared_ptr<ssl_ctx_st> context_;
};

// An accepted connection, plain or in TLS, that never blocks.
class Socket {
 public:
  Socket(os::Fd fd, const std::optional<Certificate>& certificate);

  // These return how many bytes they have moved, which may be none, or nothing once the connection has ended.
  std::optional<std::size_t> read(std::span<char> bytes);
  std::optional<std::size_t> write(std::string_view bytes);
  // A read cannot go on until the socket is writable.
  bool wants_to_write() const;
  void end_writing();

  int fd() const { return fd_.get(); }

 private:
  std::optional<std::size_t> outcome(long result) const;

  os::Fd fd_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
};

}  // namespace taskbag::http
