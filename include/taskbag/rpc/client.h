#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "taskbag/future.h"
#include "taskbag/rpc/errors.h"
#include "taskbag/rpc/interface.h"
#include "taskbag/rpc/transport.h"

namespace taskbag::rpc {

// A method as one proxy reaches it.
struct Target : Method {
  std::string full_name;  // With its interface and types, as in "shop::Shop.stock(string)->int32".
  std::string queue;
  const codec::Codec* codec = nullptr;
  bool waits_for_server = true;
};

struct Call {
  std::shared_ptr<const Target> target;
  std::string arguments;  // A list, in the target's codec.
  Duration timeout{};
  bool is_awaited = false;  // The caller does nothing but wait, so passing the call on may take until it has ended.
};

// The encoded result.
using Reply = std::shared_ptr<Promise>;

// Stands between a proxy and its client. It can change a call, pass it on any number of times, or answer it itself.
using Next = std::function<Reply(Call)>;
using Interceptor = std::function<Reply(Call, const Next&)>;

// Tells of each call when it has ended, for a log or for metrics. The error is null if it has a result.
Interceptor observer(std::function<void(const Target&, Duration, std::exception_ptr)> on_end);

struct ProxyOptions {
  // By default the one that $TASKBAG_QUEUES ("INTERFACE=QUEUE,...") gives the interface, or else its qualified name.
  std::string queue{};
  Duration timeout = std::chrono::seconds(30);  // For each call, connecting included.
  // If false, a call on a queue that nobody serves is Unreachable at once.
  bool waits_for_server = true;
  const codec::Codec* codec = &codec::msgpack();
  std::vector<Interceptor> interceptors{};  // The first is outermost.
};

// One reply route, for any number of proxies and threads. It connects in the background. Its copies share the route,
// and the last to go waits for the calls that are open.
class Client {
 public:
  Client(const Address& address = {}) : Client(transport(address)) {}  // NOLINT(google-explicit-constructor)
  Client(std::shared_ptr<Transport> transport);                        // NOLINT(google-explicit-constructor)

  // Waits for the result of a durable call, which any process may have submitted. It throws as the call would have,
  // and `expired` for a result that is kept no longer. The codec is needed only if it is one of your own.
  template <class Result, class... Exceptions>
  Result collect(std::string_view id, Duration timeout = std::chrono::seconds(30),
                 const codec::Codec& codec = codec::msgpack()) const {
    return decode<Result>(collect_encoded(id, timeout, codec, {signature::Exception::of<Exceptions>()...}), codec);
  }
  std::string collect_encoded(std::string_view id, Duration timeout, const codec::Codec& codec,
                              const std::vector<signature::Exception>& exceptions = {}) const;
  // Drops a durable call's result before its time.
  void forget(std::string_view id) const;

 private:
  friend class Stub;

  template <class Result>
  static Result decode([[maybe_unused]] const std::string& bytes, [[maybe_unused]] const codec::Codec& codec) {
    try {
      if constexpr (!std::is_void_v<Result>) return codec::decode<Result>(bytes, codec);
    } catch (const Error& error) {
      throw CodecError(std::string("The call has run, but its result cannot be decoded. ") + error.what());
    }
  }

  struct State;
  std::shared_ptr<State> state_;
};

// What all proxies are made of. Safe across threads.
class Stub {
 public:
  using Encoder = std::function<void(codec::Writer&)>;

  Stub(Client client, std::string interface, ProxyOptions options);

  std::shared_ptr<const Target> target(Method method) const;
  // Without a timeout, the proxy's holds.
  template <class Result>
  Future<Result> call(const std::shared_ptr<const Target>& target, const Encoder& arguments,
                      std::optional<Duration> timeout, bool is_awaited) const {
    return {call_encoded(target, arguments, timeout, is_awaited),
            [codec = target->codec](const std::string& bytes) { return Client::decode<Result>(bytes, *codec); }};
  }
  Reply call_encoded(const std::shared_ptr<const Target>& target, const Encoder& arguments,
                     std::optional<Duration> timeout, bool is_awaited) const;
  // Returns the call's id once it is durable.
  std::string submit(const Target& target, const Encoder& arguments, std::optional<Duration> timeout) const;

 private:
  Client client_;
  std::string interface_;
  ProxyOptions options_;
  Next first_;
};

}  // namespace taskbag::rpc
