#include "net/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <array>

#include "net/access.h"
#include "net/server_proof.h"
#include "taskbag/error.h"
#include "taskbag/limits.h"

namespace taskbag::net {

struct Tls::State {
  std::unique_ptr<SSL, decltype(&::SSL_free)> ssl{nullptr, &::SSL_free};
  std::string key;
  pb::Scope scope = pb::READ;
  std::string identity;
  std::string proof;  // At a client: what has come of the server's.
  bool is_proven = false;
  std::string_view fault;
  std::string waiting;
  std::size_t handshake_bytes = 0;
  std::size_t records = 0;
  // The caller's, for the length of a call.
  std::string_view* received = nullptr;
  std::string* wire = nullptr;
};

namespace {

using State = Tls::State;

// One key of AES-GCM is good for about 2^24 records.
constexpr std::size_t records_per_key = 1U << 20U;
constexpr std::string_view unproven = "did not prove that it has the key";

void expect(bool worked) {
  if (!worked) throw Error(ErrorCode::system, "OpenSSL cannot provide TLS 1.3 with AES-GCM and X25519.");
}

std::string identity_of(pb::Scope scope) { return "taskbag " + std::string(scope_name(scope)); }

State& state_of(SSL* ssl) { return *static_cast<State*>(::BIO_get_data(::SSL_get_rbio(ssl))); }

SSL_SESSION* session_with(SSL* ssl, const std::string& key) {
  constexpr std::array<unsigned char, 2> aes_128_gcm_sha256{0x13, 0x01};
  std::unique_ptr<SSL_SESSION, decltype(&::SSL_SESSION_free)> session(::SSL_SESSION_new(), &::SSL_SESSION_free);
  const bool worked = session &&
                      ::SSL_SESSION_set1_master_key(session.get(), reinterpret_cast<const unsigned char*>(key.data()),
                                                    key.size()) == 1 &&
                      ::SSL_SESSION_set_cipher(session.get(), ::SSL_CIPHER_find(ssl, aes_128_gcm_sha256.data())) == 1 &&
                      ::SSL_SESSION_set_protocol_version(session.get(), TLS1_3_VERSION) == 1;
  return worked ? session.release() : nullptr;
}

int offer_key(SSL* ssl, const EVP_MD* /*digest*/, const unsigned char** identity, std::size_t* size,
              SSL_SESSION** session) {
  const State& state = state_of(ssl);
  *identity = reinterpret_cast<const unsigned char*>(state.identity.data());
  *size = state.identity.size();
  *session = session_with(ssl, state.key.substr(0, key_bytes));
  return *session != nullptr ? 1 : 0;
}

// OpenSSL takes the first identity that is given a key, so `scope` is that of the key which must then be proved.
int find_key(SSL* ssl, const unsigned char* identity, std::size_t size, SSL_SESSION** session) {
  State& state = state_of(ssl);
  for (const pb::Scope scope : all_scopes) {
    if (identity_of(scope) != std::string_view(reinterpret_cast<const char*>(identity), size)) continue;
    state.scope = scope;
    *session = session_with(ssl, scope == pb::ADMIN ? state.key : derived_key(scope_name(scope), state.key));
    return *session != nullptr ? 1 : 0;
  }
  return 0;
}

// The same at both ends, and on no other connection: the channel binding of RFC 9266.
std::string binding_of(SSL* ssl) {
  constexpr std::string_view label = "EXPORTER-Channel-Binding";
  std::string binding(key_bytes, '\0');
  expect(::SSL_export_keying_material(ssl, reinterpret_cast<unsigned char*>(binding.data()), binding.size(),
                                      label.data(), label.size(), nullptr, 0, 0) == 1);
  return binding;
}

// Returns as SSL_read_ex() does, with 1 once the proof is whole.
int read_proof(State& state) {
  std::array<char, proof_bytes> bytes{};
  for (std::size_t got = 0; state.proof.size() < proof_bytes; state.proof.append(bytes.data(), got)) {
    if (::SSL_read_ex(state.ssl.get(), bytes.data(), proof_bytes - state.proof.size(), &got) != 1) return 0;
  }
  return 1;
}

int take_received(BIO* bio, char* buffer, int size) {
  std::string_view& received = *static_cast<State*>(::BIO_get_data(bio))->received;
  BIO_clear_retry_flags(bio);
  if (received.empty()) {
    BIO_set_retry_read(bio);
    return -1;
  }
  const std::size_t taken = received.copy(buffer, static_cast<std::size_t>(size));
  received.remove_prefix(taken);
  return static_cast<int>(taken);
}

int append_to_wire(BIO* bio, const char* bytes, int size) {
  static_cast<State*>(::BIO_get_data(bio))->wire->append(bytes, static_cast<std::size_t>(size));
  return size;
}

// Made at the first use, which a local command never comes to, and never freed, since threads may outlive main().
struct Library {
  Library() {
    ::OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT | OPENSSL_INIT_NO_LOAD_SSL_STRINGS, nullptr);
    context = ::SSL_CTX_new(::TLS_method());
    buffers = ::BIO_meth_new(BIO_TYPE_SOURCE_SINK, "buffers");
    expect(context != nullptr && buffers != nullptr && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1 &&
           ::SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") == 1 &&
           SSL_CTX_set1_groups_list(context, "X25519") == 1 && ::SSL_CTX_set_num_tickets(context, 0) == 1);
    ::SSL_CTX_clear_options(context, SSL_OP_ENABLE_MIDDLEBOX_COMPAT | SSL_OP_ALLOW_NO_DHE_KEX);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    ::SSL_CTX_set_psk_use_session_callback(context, offer_key);
    ::SSL_CTX_set_psk_find_session_callback(context, find_key);
    ::SSL_CTX_set_cert_verify_callback(context, [](X509_STORE_CTX*, void*) { return 0; }, nullptr);
    ::BIO_meth_set_read(buffers, take_received);
    ::BIO_meth_set_write(buffers, append_to_wire);
    ::BIO_meth_set_ctrl(buffers, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
  }

  SSL_CTX* context = nullptr;
  BIO_METHOD* buffers = nullptr;
};

std::unique_ptr<State> new_state(std::string key) {
  static const Library library;
  auto state = std::make_unique<State>();
  state->key = std::move(key);
  state->ssl.reset(::SSL_new(library.context));
  BIO* bio = state->ssl ? ::BIO_new(library.buffers) : nullptr;
  expect(bio != nullptr);
  ::BIO_set_data(bio, state.get());
  ::BIO_set_init(bio, 1);
  ::SSL_set_bio(state->ssl.get(), bio, bio);
  return state;
}

}  // namespace

std::unique_ptr<Tls> Tls::client(std::string key, pb::Scope scope) {
  auto state = new_state(std::move(key));
  state->scope = scope;
  state->identity = identity_of(scope);
  ::SSL_set_verify(state->ssl.get(), SSL_VERIFY_PEER, nullptr);  // Which no certificate passes.
  ::SSL_set_connect_state(state->ssl.get());
  return std::make_unique<Tls>(std::move(state));
}

std::unique_ptr<Tls> Tls::server(std::string admin_key) {
  auto state = new_state(std::move(admin_key));
  ::SSL_set_accept_state(state->ssl.get());
  return std::make_unique<Tls>(std::move(state));
}

Tls::Tls(std::unique_ptr<State> state) : state_(std::move(state)) {}

Tls::~Tls() = default;

void Tls::encrypt(std::string_view text, std::string& wire) {
  State& state = *state_;
  if (!state.fault.empty() || text.empty()) return;
  if (!state.is_proven) {
    state.waiting += text;
    std::string_view nothing;
    decrypt(nothing, {}, wire);  // A client speaks first.
    return;
  }
  state.wire = &wire;
  state.records += 1 + text.size() / SSL3_RT_MAX_PLAIN_LENGTH;
  if (state.records > records_per_key && ::SSL_key_update(state.ssl.get(), SSL_KEY_UPDATE_NOT_REQUESTED) == 1) {
    state.records = 0;
  }
  std::string_view nothing;
  std::string_view* const received = std::exchange(state.received, &nothing);
  std::size_t written = 0;
  if (::SSL_write_ex(state.ssl.get(), text.data(), text.size(), &written) != 1) state.fault = "cannot be written to";
  state.received = received;
}

std::size_t Tls::decrypt(std::string_view& received, std::span<char> text, std::string& wire) {
  State& state = *state_;
  if (!state.fault.empty()) return 0;
  state.received = &received;
  state.wire = &wire;
  if (!state.is_proven && !shake_hands(wire)) return 0;
  if (received.empty() && ::SSL_pending(state.ssl.get()) == 0) return 0;
  ::ERR_clear_error();
  std::size_t filled = 0;
  if (::SSL_read_ex(state.ssl.get(), text.data(), text.size(), &filled) != 1) note_failure(0);
  return filled;
}

bool Tls::shake_hands(std::string& wire) {
  State& state = *state_;
  const std::size_t offered = state.received->size();
  ::ERR_clear_error();
  int result = ::SSL_do_handshake(state.ssl.get());
  const bool awaits_proof = state.scope != pb::ADMIN && ::SSL_is_server(state.ssl.get()) == 0;
  if (result == 1 && awaits_proof) result = read_proof(state);
  state.handshake_bytes += offered - state.received->size();
  if (result != 1) note_failure(result);
  if (state.handshake_bytes > limits::hello_bytes || (result == 1 && ::SSL_session_reused(state.ssl.get()) != 1)) {
    state.fault = unproven;
  }
  if (result != 1 || !state.fault.empty()) return false;
  if (awaits_proof && !proves_server(state.proof, binding_of(state.ssl.get()), state.key.substr(key_bytes))) {
    state.fault = "did not prove that it is the bag's server";
    return false;
  }
  if (!awaits_proof && state.scope != pb::ADMIN) {
    state.waiting.insert(0, server_proof(binding_of(state.ssl.get()), state.key));
  }
  state.is_proven = true;
  encrypt(std::exchange(state.waiting, {}), wire);
  return true;
}

void Tls::note_failure(int result) {
  State& state = *state_;
  if (::SSL_get_error(state.ssl.get(), result) == SSL_ERROR_WANT_READ) return;
  const bool is_alert = ::ERR_GET_REASON(::ERR_peek_error()) >= SSL_AD_REASON_OFFSET;
  state.fault = state.is_proven ? "sent bytes that do not decrypt" : is_alert ? "refused the key" : unproven;
  ::ERR_clear_error();
}

std::optional<pb::Scope> Tls::proven_scope() const {
  return state_->is_proven ? std::optional(state_->scope) : std::nullopt;
}

bool Tls::has_shown_key() const { return ::SSL_session_reused(state_->ssl.get()) == 1; }

std::string_view Tls::fault() const { return state_->fault; }

}  // namespace taskbag::net
