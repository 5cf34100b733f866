#include "cluster/certificates.h"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>

#include "os/file.h"
#include "os/host.h"
#include "taskbag/error.h"

namespace taskbag::cluster {

namespace fs = std::filesystem;

namespace {

template <class Object, auto release>
using Owned = std::unique_ptr<Object, std::integral_constant<decltype(release), release>>;
using Key = Owned<EVP_PKEY, ::EVP_PKEY_free>;
using Certificate = Owned<X509, ::X509_free>;
using Buffer = Owned<BIO, ::BIO_free>;

constexpr int days_valid = 100 * 365;

fs::path authority_key(const fs::path& directory) { return directory / "tls/authority.key"; }

void check(bool has_worked) {
  if (has_worked) return;
  const char* reason = ::ERR_reason_error_string(::ERR_get_error());
  throw Error(ErrorCode::system, fmt::format("Cannot make a certificate: {}. Are the files under tls/ intact?",
                                             reason ? reason : "failed"));
}

Buffer reading(const std::string& text) {
  return Buffer(::BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

std::string take_text(const Buffer& buffer) {
  std::string text(::BIO_ctrl_pending(buffer.get()), '\0');
  ::BIO_read(buffer.get(), text.data(), static_cast<int>(text.size()));
  return text;
}

class Draft {
 public:
  explicit Draft(std::string_view role) : key_(EVP_EC_gen("P-256")), certificate_(::X509_new()) {
    check(key_ && certificate_);
    X509* const draft = certificate_.get();
    const std::uint64_t serial = os::random_id();
    const std::string name = fmt::format("taskbag {} {:016x}", role, serial);
    // It is valid from yesterday, for hosts whose clocks are behind.
    check(::X509_set_version(draft, X509_VERSION_3) == 1 && ::X509_set_pubkey(draft, key_.get()) == 1 &&
          ::ASN1_INTEGER_set_uint64(::X509_get_serialNumber(draft), serial) == 1 &&
          ::X509_time_adj_ex(::X509_getm_notBefore(draft), -1, 0, nullptr) != nullptr &&
          ::X509_time_adj_ex(::X509_getm_notAfter(draft), days_valid, 0, nullptr) != nullptr &&
          ::X509_NAME_add_entry_by_txt(::X509_get_subject_name(draft), "CN", MBSTRING_ASC,
                                       reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0) == 1);
  }

  void extend(int kind, const std::string& value) {
    const Owned<X509_EXTENSION, ::X509_EXTENSION_free> extension(
        ::X509V3_EXT_nconf_nid(nullptr, nullptr, kind, value.c_str()));
    check(extension && ::X509_add_ext(certificate_.get(), extension.get(), -1) == 1);
  }

  Credentials signed_by_itself() { return sign(certificate_, key_); }

  Credentials signed_by(const Credentials& authority) {
    return sign(Certificate(::PEM_read_bio_X509(reading(authority.certificate).get(), nullptr, nullptr, nullptr)),
                Key(::PEM_read_bio_PrivateKey(reading(authority.key).get(), nullptr, nullptr, nullptr)));
  }

 private:
  Credentials sign(const Certificate& issuer, const Key& issuer_key) {
    const Buffer pem(::BIO_new(::BIO_s_mem()));
    check(pem && issuer && issuer_key && ::X509_check_private_key(issuer.get(), issuer_key.get()) == 1 &&
          ::X509_set_issuer_name(certificate_.get(), ::X509_get_subject_name(issuer.get())) == 1 &&
          ::X509_sign(certificate_.get(), issuer_key.get(), ::EVP_sha256()) > 0 &&
          ::PEM_write_bio_X509(pem.get(), certificate_.get()) == 1);
    std::string certificate = take_text(pem);
    check(::PEM_write_bio_PrivateKey(pem.get(), key_.get(), nullptr, nullptr, 0, nullptr, nullptr) == 1);
    return {std::move(certificate), take_text(pem)};
  }

  Key key_;
  Certificate certificate_;
};

Credentials issue(const Credentials& authority, const std::string& host) {
  Draft draft(host.empty() ? "client" : "node");
  draft.extend(NID_basic_constraints, "critical,CA:FALSE");
  draft.extend(NID_key_usage, "critical,digitalSignature");
  draft.extend(NID_ext_key_usage, host.empty() ? "clientAuth" : "clientAuth,serverAuth");
  if (!host.empty()) {
    const Owned<ASN1_OCTET_STRING, ::ASN1_OCTET_STRING_free> number(::a2i_IPADDRESS(host.c_str()));
    draft.extend(NID_subject_alt_name, (number ? "IP:" : "DNS:") + host);
  }
  return draft.signed_by(authority);
}

}  // namespace

Credentials new_authority() {
  Draft draft("authority");
  draft.extend(NID_basic_constraints, "critical,CA:TRUE,pathlen:0");
  draft.extend(NID_key_usage, "critical,keyCertSign");
  return draft.signed_by_itself();
}

Credentials read_authority(const fs::path& directory) {
  return {os::read_file(tls_files(directory).authority), os::read_file(authority_key(directory))};
}

void write_credentials(const fs::path& directory, const Credentials& authority, const std::string& host) {
  const Credentials own = issue(authority, host);
  const etcd::TlsFiles files = tls_files(directory);
  fs::create_directory(files.key.parent_path());
  fs::permissions(files.key.parent_path(), fs::perms::owner_all);
  os::replace_file(files.authority, authority.certificate);
  os::replace_file(authority_key(directory), authority.key);
  os::replace_file(files.certificate, own.certificate);
  os::replace_file(files.key, own.key);
}

etcd::TlsFiles tls_files(const fs::path& directory) {
  const fs::path folder = fs::absolute(directory) / "tls";
  return {folder / "authority.crt", folder / "own.crt", folder / "own.key"};
}

}  // namespace taskbag::cluster
