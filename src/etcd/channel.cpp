#include "etcd/channel.h"

#include <boost/endian/conversion.hpp>
#include <fmt/core.h>
#include <nghttp2/nghttp2.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <cstring>

#include "net/tcp.h"
#include "taskbag/error.h"

namespace taskbag::etcd {

namespace {

constexpr std::size_t prefix_bytes = 5;  // Before each gRPC message: a flag for compression, and a length.
constexpr std::int32_t window_bytes = 1 << 30;

template <auto release>
struct Releases {
  void operator()(auto* object) const { release(object); }
};

std::string_view text_of(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

nghttp2_nv header(std::string_view name, std::string_view value) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes(name), bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE};
}

net::Endpoint endpoint_of(std::string_view url) {
  if (url.ends_with('/')) url.remove_suffix(1);
  if (!url.starts_with("http://") && !url.starts_with("https://")) {
    throw Error(ErrorCode::bad_input, fmt::format(R"("{}" is not a URL of etcd, such as https://etcd1:2379.)", url));
  }
  return net::Endpoint::parse(url.substr(url.find("//") + 2));
}

std::string last_tls_error() {
  const char* reason = ::ERR_reason_error_string(::ERR_peek_error());
  ::ERR_clear_error();
  return reason != nullptr ? reason : errno != 0 ? std::strerror(errno) : "it closed the connection";
}

BIO* open_tls(const TlsFiles& files, const std::string& host) {
  const std::unique_ptr<SSL_CTX, Releases<::SSL_CTX_free>> context(::SSL_CTX_new(::TLS_client_method()));
  ::SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  ::SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  ::SSL_CTX_set_mode(context.get(), SSL_MODE_ENABLE_PARTIAL_WRITE);
  const auto load = [&](int outcome, const std::filesystem::path& file) {
    if (outcome != 1)
      throw Error(ErrorCode::bad_input, fmt::format("Cannot use {}: {}.", file.native(), last_tls_error()));
  };
  load(files.authority.empty() ? ::SSL_CTX_set_default_verify_paths(context.get())
                               : ::SSL_CTX_load_verify_file(context.get(), files.authority.c_str()),
       files.authority);
  if (!files.certificate.empty()) {
    load(::SSL_CTX_use_certificate_chain_file(context.get(), files.certificate.c_str()), files.certificate);
    load(::SSL_CTX_use_PrivateKey_file(context.get(), files.key.c_str(), SSL_FILETYPE_PEM), files.key);
  }
  constexpr std::array<unsigned char, 3> protocols{2, 'h', '2'};
  ::SSL_CTX_set_alpn_protos(context.get(), protocols.data(), protocols.size());
  BIO* filter = ::BIO_new_ssl(context.get(), 1);
  SSL* tls = nullptr;
  BIO_get_ssl(filter, &tls);
  ::SSL_set1_host(tls, host.c_str());
  SSL_set_tlsext_host_name(tls, host.c_str());
  return filter;
}

}  // namespace

std::string host_in(std::string_view url) { return endpoint_of(url).host; }

struct Channel::State {
  struct Call {
    std::string request;
    std::size_t sent = 0;
    Answer answer;
  };

  static Call& call_on(nghttp2_session* session, std::int32_t stream) {
    return *static_cast<Call*>(::nghttp2_session_get_stream_user_data(session, stream));
  }

  [[noreturn]] void fail(std::string_view cause) const {
    throw Error(ErrorCode::unreachable, fmt::format("etcd at {}: {}", authority, cause));
  }

  void start_session() {
    nghttp2_session_callbacks* callbacks = nullptr;
    ::nghttp2_session_callbacks_new(&callbacks);
    ::nghttp2_session_callbacks_set_on_header_callback(
        callbacks, [](nghttp2_session* session, const nghttp2_frame* frame, const std::uint8_t* name,
                      std::size_t name_size, const std::uint8_t* value, std::size_t size, std::uint8_t, void*) {
          Answer& answer = call_on(session, frame->hd.stream_id).answer;
          const std::string_view text = text_of(value, size);
          if (text_of(name, name_size) == "grpc-status") std::from_chars(text.begin(), text.end(), answer.status);
          if (text_of(name, name_size) == "grpc-message") answer.message = text;
          return 0;
        });
    ::nghttp2_session_callbacks_set_on_data_chunk_recv_callback(
        callbacks, [](nghttp2_session* session, std::uint8_t, std::int32_t stream, const std::uint8_t* data,
                      std::size_t size, void*) {
          call_on(session, stream).answer.body += text_of(data, size);
          return 0;
        });
    ::nghttp2_session_callbacks_set_on_stream_close_callback(
        callbacks, [](nghttp2_session*, std::int32_t, std::uint32_t, void* state) {
          --static_cast<State*>(state)->unanswered;
          return 0;
        });
    nghttp2_session* made = nullptr;
    ::nghttp2_session_client_new(&made, callbacks, this);
    ::nghttp2_session_callbacks_del(callbacks);
    session.reset(made);
    const std::array<nghttp2_settings_entry, 2> settings{
        {{NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, window_bytes}, {NGHTTP2_SETTINGS_ENABLE_PUSH, 0}}};
    ::nghttp2_submit_settings(made, NGHTTP2_FLAG_NONE, settings.data(), settings.size());
    ::nghttp2_session_set_local_window_size(made, NGHTTP2_FLAG_NONE, 0, window_bytes);
  }

  // After a read or a write that moved nothing.
  void wait(Duration patience) const {
    if (BIO_should_retry(stream.get()) == 0) fail(last_tls_error());
    pollfd wanted{socket.get(), static_cast<short>(BIO_should_write(stream.get()) != 0 ? POLLOUT : POLLIN), 0};
    const auto millis = std::chrono::ceil<std::chrono::milliseconds>(patience).count();
    if (::poll(&wanted, 1, static_cast<int>(millis)) == 0) fail("it does not answer");
  }

  void send(Duration patience) {
    out.clear();
    const std::uint8_t* bytes = nullptr;
    for (ssize_t size = 0; (size = ::nghttp2_session_mem_send(session.get(), &bytes)) != 0;) {
      if (size < 0) fail(::nghttp2_strerror(static_cast<int>(size)));
      out += text_of(bytes, static_cast<std::size_t>(size));
    }
    for (std::string_view rest = out; !rest.empty();) {
      std::size_t sent = 0;
      errno = 0;
      ::BIO_write_ex(stream.get(), rest.data(), rest.size(), &sent) == 1 ? rest.remove_prefix(sent) : wait(patience);
    }
  }

  void receive(Duration patience) {
    std::size_t got = 0;
    for (errno = 0; ::BIO_read_ex(stream.get(), in.data(), in.size(), &got) != 1; errno = 0) wait(patience);
    const ssize_t used = ::nghttp2_session_mem_recv(session.get(), in.data(), got);
    if (used < 0) fail(::nghttp2_strerror(static_cast<int>(used)));
    if (::nghttp2_session_want_read(session.get()) == 0) fail("it ended the conversation");
  }

  std::string authority;
  bool is_tls = false;
  os::Fd socket;
  std::unique_ptr<BIO, Releases<::BIO_free_all>> stream;
  std::unique_ptr<nghttp2_session, Releases<::nghttp2_session_del>> session;
  std::array<std::uint8_t, 64 * KiB> in{};
  std::string out;
  std::vector<Call> calls;
  std::size_t unanswered = 0;
};

Channel::Channel(std::string_view url, const TlsFiles& tls, Duration patience) : state_(std::make_unique<State>()) {
  static std::atomic<unsigned> attempts = 0;
  const net::Endpoint endpoint = endpoint_of(url);
  State& state = *state_;
  state.authority = endpoint.text();
  state.is_tls = url.starts_with("https");
  state.socket = net::start_connecting(endpoint, attempts++);
  state.stream.reset(::BIO_new_socket(state.socket.get(), BIO_NOCLOSE));
  if (state.is_tls) {
    BIO* filter = open_tls(tls, endpoint.host);
    state.stream.reset(::BIO_push(filter, state.stream.release()));
  }
  state.start_session();
  state.send(patience);
  state.receive(patience);
}

Channel::~Channel() = default;

std::vector<Channel::Answer> Channel::call(std::string_view method, std::span<const std::string> requests,
                                           Duration patience) {
  State& state = *state_;
  const std::string path = fmt::format("/etcdserverpb.{}", method);
  const std::array headers{header(":method", "POST"),
                           header(":scheme", state.is_tls ? "https" : "http"),
                           header(":authority", state.authority),
                           header(":path", path),
                           header("content-type", "application/grpc"),
                           header("te", "trailers")};
  const nghttp2_data_provider body{.read_callback = [](nghttp2_session* session, std::int32_t stream,
                                                       std::uint8_t* buffer, std::size_t room, std::uint32_t* flags,
                                                       nghttp2_data_source*, void*) {
    State::Call& call = State::call_on(session, stream);
    const std::size_t size = call.request.copy(reinterpret_cast<char*>(buffer), room, call.sent);
    call.sent += size;
    if (call.sent == call.request.size()) *flags |= NGHTTP2_DATA_FLAG_EOF;
    return static_cast<ssize_t>(size);
  }};
  state.calls.assign(requests.size(), {});
  for (state.unanswered = 0; state.unanswered < requests.size(); ++state.unanswered) {
    const std::string& request = requests[state.unanswered];
    State::Call& call = state.calls[state.unanswered];
    call.request.assign(prefix_bytes, '\0').append(request);
    boost::endian::store_big_u32(reinterpret_cast<unsigned char*>(&call.request[1]), request.size());
    if (::nghttp2_submit_request(state.session.get(), nullptr, headers.data(), headers.size(), &body, &call) < 0) {
      state.fail("the connection is used up");
    }
  }
  for (state.send(patience); state.unanswered > 0; state.send(patience)) state.receive(patience);
  std::vector<Answer> answers;
  for (State::Call& call : state.calls) {
    if (call.answer.status < 0) state.fail("it gave no gRPC answer");
    answers.emplace_back(std::move(call.answer)).body.erase(0, prefix_bytes);
  }
  return answers;
}

}  // namespace taskbag::etcd
