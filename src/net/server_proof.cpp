#include "net/server_proof.h"

#include <fmt/core.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <memory>

#include "taskbag/error.h"

namespace taskbag::net {

namespace {

using Key = std::unique_ptr<EVP_PKEY, decltype(&::EVP_PKEY_free)>;
using Signing = std::unique_ptr<EVP_MD_CTX, decltype(&::EVP_MD_CTX_free)>;

const unsigned char* bytes_in(std::string_view text) { return reinterpret_cast<const unsigned char*>(text.data()); }
unsigned char* room_in(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

void expect(bool worked) {
  if (!worked) throw Error(ErrorCode::system, "OpenSSL cannot provide HMAC-SHA256 and Ed25519.");
}

Key private_server_key(const std::string& admin_key) {
  const std::string seed = derived_key("server", admin_key);
  Key key(::EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, bytes_in(seed), seed.size()), &::EVP_PKEY_free);
  expect(key != nullptr);
  return key;
}

}  // namespace

std::string derived_key(std::string_view purpose, const std::string& admin_key) {
  const std::string label = fmt::format("taskbag {} key", purpose);
  std::string key(key_bytes, '\0');
  expect(::HMAC(::EVP_sha256(), admin_key.data(), static_cast<int>(admin_key.size()), bytes_in(label), label.size(),
                room_in(key), nullptr) != nullptr);
  return key;
}

std::string public_server_key(const std::string& admin_key) {
  std::string key(key_bytes, '\0');
  std::size_t size = key.size();
  expect(::EVP_PKEY_get_raw_public_key(private_server_key(admin_key).get(), room_in(key), &size) == 1);
  return key;
}

std::string server_proof(std::string_view connection, const std::string& admin_key) {
  const Key key = private_server_key(admin_key);
  const Signing signing(::EVP_MD_CTX_new(), &::EVP_MD_CTX_free);
  std::string proof(proof_bytes, '\0');
  std::size_t size = proof.size();
  expect(signing && ::EVP_DigestSignInit(signing.get(), nullptr, nullptr, nullptr, key.get()) == 1 &&
         ::EVP_DigestSign(signing.get(), room_in(proof), &size, bytes_in(connection), connection.size()) == 1);
  return proof;
}

bool proves_server(std::string_view proof, std::string_view connection, std::string_view public_key) {
  const Key key(::EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, nullptr, bytes_in(public_key), public_key.size()),
                &::EVP_PKEY_free);
  const Signing signing(::EVP_MD_CTX_new(), &::EVP_MD_CTX_free);
  return key && signing && ::EVP_DigestVerifyInit(signing.get(), nullptr, nullptr, nullptr, key.get()) == 1 &&
         ::EVP_DigestVerify(signing.get(), bytes_in(proof), proof.size(), bytes_in(connection), connection.size()) == 1;
}

}  // namespace taskbag::net
