#include "http/socket.h"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "taskbag/error.h"

namespace taskbag::http {

Certificate::Certificate(const std::filesystem::path& chain, const std::filesystem::path& key)
    : context_(::SSL_CTX_new(::TLS_server_method()), ::SSL_CTX_free) {
  const auto check = [](int result, std::string_view what, const std::filesystem::path& file) {
    if (result == 1) return;
    const char* reason = ::ERR_reason_error_string(::ERR_peek_last_error());
    throw Error(ErrorCode::bad_input, fmt::format("Cannot use {} as {}: {}.", file.string(), what,
                                                  !exists(file)       ? "there is no such file"
                                                  : reason != nullptr ? reason
                                                                      : "it is not in PEM"));
  };
  SSL_CTX* context = context_.get();
  ::SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  // A client may end its side with no word in TLS, and still be answered. HTTP notices a request that is cut short.
  ::SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  ::SSL_CTX_set_mode(context,
                     SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
  ::SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });  // Or it would ask the terminal.
  check(::SSL_CTX_use_certificate_chain_file(context, chain.c_str()), "a certificate", chain);
  check(::SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM), "the certificate's key", key);
  check(::SSL_CTX_check_private_key(context), "the certificate's key", key);
}

Socket::Socket(os::Fd fd, const std::optional<Certificate>& certificate)
    : fd_(std::move(fd)), tls_(certificate ? ::SSL_new(certificate->context_.get()) : nullptr, ::SSL_free) {
  if (!certificate) return;
  if (!tls_ || ::SSL_set_fd(tls_.get(), fd_.get()) != 1) throw std::bad_alloc();
  ::SSL_set_accept_state(tls_.get());
}

std::optional<std::size_t> Socket::read(std::span<char> bytes) {
  if (!tls_) return outcome(::recv(fd(), bytes.data(), bytes.size(), 0));
  ::ERR_clear_error();
  return outcome(::SSL_read(tls_.get(), bytes.data(), static_cast<int>(bytes.size())));
}

std::optional<std::size_t> Socket::write(std::string_view bytes) {
  if (!tls_) return outcome(::send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
  ::ERR_clear_error();
  return outcome(
      ::SSL_write(tls_.get(), bytes.data(), static_cast<int>(std::min<std::size_t>(bytes.size(), INT32_MAX))));
}

bool Socket::wants_to_write() const { return tls_ && SSL_want_write(tls_.get()); }

void Socket::end_writing() {
  if (tls_) ::SSL_shutdown(tls_.get());
  ::shutdown(fd(), SHUT_WR);
}

std::optional<std::size_t> Socket::outcome(long result) const {
  if (result > 0) return result;
  const int fault = tls_ ? ::SSL_get_error(tls_.get(), static_cast<int>(result)) : 0;
  const bool must_wait = tls_ ? fault == SSL_ERROR_WANT_READ || fault == SSL_ERROR_WANT_WRITE
                              : result < 0 && (errno == EAGAIN || errno == EINTR);
  return must_wait ? std::optional<std::size_t>(0) : std::nullopt;
}

}  // namespace taskbag::http
