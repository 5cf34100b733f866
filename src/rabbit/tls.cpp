#include "rabbit/tls.h"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <array>

#include "taskbag/error.h"

namespace taskbag::rabbit {

namespace {

std::string last_failure() {
  const unsigned long code = ::ERR_peek_error();
  if (ERR_SYSTEM_ERROR(code)) return std::generic_category().message(::ERR_GET_REASON(code));
  const char* reason = ::ERR_reason_error_string(code);
  return reason != nullptr ? reason : fmt::format("OpenSSL's error {}", ::ERR_GET_REASON(code));
}

void expect_usable(int result, std::string_view parameter, const std::string& value) {
  if (result == 1) return;
  throw Error(ErrorCode::bad_input, fmt::format("the {} {} cannot be used: {}", parameter, value, last_failure()));
}

SSL* new_session(const TlsOptions& options) {
  // Threads may outlive main().
  ::OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT | OPENSSL_INIT_LOAD_SSL_STRINGS, nullptr);
  ::ERR_clear_error();
  const std::unique_ptr<SSL_CTX, decltype(&::SSL_CTX_free)> owner(::SSL_CTX_new(::TLS_client_method()),
                                                                  &::SSL_CTX_free);
  SSL_CTX* context = owner.get();
  if (context == nullptr) return nullptr;
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  ::SSL_CTX_set_verify(context, options.verifies ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, nullptr);
  if (const std::string& file = options.authorities_file; !file.empty()) {
    expect_usable(::SSL_CTX_load_verify_file(context, file.c_str()), "cacertfile", file);
  } else if (options.verifies) {
    ::SSL_CTX_set_default_verify_paths(context);
  }
  if (const std::string& file = options.certificate_file; !file.empty()) {
    const std::string& key = options.key_file.empty() ? file : options.key_file;
    // Even an empty password keeps OpenSSL from asking at the terminal.
    ::SSL_CTX_set_default_passwd_cb_userdata(context, const_cast<char*>(options.key_password.c_str()));
    expect_usable(::SSL_CTX_use_certificate_chain_file(context, file.c_str()), "certfile", file);
    expect_usable(::SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM), "keyfile", key);
  }
  return ::SSL_new(context);
}

}  // namespace

Tls::Tls(const TlsOptions& options) : ssl_(new_session(options), &::SSL_free) {
  if (!ssl_) throw Error(ErrorCode::system, "OpenSSL cannot provide TLS");
  const char* name = options.server_name.c_str();
  if (::X509_VERIFY_PARAM_set1_ip_asc(::SSL_get0_param(ssl_.get()), name) != 1) {
    expect_usable(::SSL_set1_host(ssl_.get(), name), "host name", options.server_name);
    SSL_set_tlsext_host_name(ssl_.get(), name);
  }
  ::SSL_set_bio(ssl_.get(), ::BIO_new(::BIO_s_mem()), ::BIO_new(::BIO_s_mem()));
  ::SSL_set_connect_state(ssl_.get());
}

void Tls::encrypt(std::string_view text, std::string& wire) {
  waiting_ += text;
  advance(wire);
}

void Tls::decrypt(std::string_view received, std::string& text, std::string& wire) {
  ::BIO_write(::SSL_get_rbio(ssl_.get()), received.data(), static_cast<int>(received.size()));
  ::ERR_clear_error();
  std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record;
  for (std::size_t size = 0; ::SSL_read_ex(ssl_.get(), record.data(), record.size(), &size) == 1;) {
    text.append(record.data(), size);
  }
  check(0);
  advance(wire);
}

void Tls::advance(std::string& wire) {
  ::ERR_clear_error();
  if (std::size_t written = 0; !waiting_.empty()) {
    const int result = ::SSL_write_ex(ssl_.get(), waiting_.data(), waiting_.size(), &written);
    if (result != 1) check(result);
    waiting_.erase(0, written);
  }
  BIO* output = ::SSL_get_wbio(ssl_.get());
  char* bytes = nullptr;
  if (const long size = BIO_get_mem_data(output, &bytes); size > 0) wire.append(bytes, static_cast<std::size_t>(size));
  BIO_reset(output);
}

void Tls::check(int result) const {
  const int error = ::SSL_get_error(ssl_.get(), result);
  // After an orderly end the socket closes, and the last frames count.
  if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_ZERO_RETURN) return;
  const int reason = ::ERR_GET_REASON(::ERR_peek_error());
  if (reason == SSL_R_CERTIFICATE_VERIFY_FAILED) {
    throw Error(ErrorCode::denied,
                fmt::format("its certificate is not trusted ({}). Check the host and cacertfile in the URL",
                            ::X509_verify_cert_error_string(::SSL_get_verify_result(ssl_.get()))));
  }
  if (reason >= SSL_AD_REASON_OFFSET) {
    throw Error(ErrorCode::denied,
                fmt::format("it refused TLS ({}). Check certfile and keyfile in the URL", last_failure()));
  }
  throw Error(ErrorCode::unreachable, fmt::format("TLS failed ({})", last_failure()));
}

}  // namespace taskbag::rabbit
