#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "taskbag/rpc/interface.h"
#include "taskbag/rpc/transport.h"

namespace taskbag::rpc {

// An object that implements an interface, and the queue on which to serve it. The object must outlive the server.
// If it implements several, cast it to the one that is meant.
struct Service {
  struct Binding : Method {
    // Decodes the arguments, and returns how many conversions that took.
    std::size_t (*fit)(std::string_view arguments, const codec::Codec& codec);
    // Returns the encoded result.
    std::string (*run)(void* object, std::string_view arguments, const codec::Codec& codec, bool& has_started);
  };

  // The default queue is that of ProxyOptions.
  template <class Object, class Declaration = declaration::Of<Object>,
            class Interface = typename Declaration::TaskbagClass>
  Service(Object& implementation, std::string queue_name = {})  // NOLINT(google-explicit-constructor)
      : object(static_cast<Interface*>(&implementation)),
        interface(signature::qualified_name(typeid(Interface))),
        queue(std::move(queue_name)) {
    boost::mp11::mp_for_each<typename Declaration::TaskbagMethods>([&]<class Declared>(Declared) {
      bindings.push_back({declaration::describe<Declared>(), fit<Declared>, run<Interface, Declared>});
    });
  }

  void* object;
  std::string interface;
  std::string queue;
  std::vector<Binding> bindings;

 private:
  template <class Declared>
  static std::size_t fit(std::string_view bytes, const codec::Codec& codec) {
    typename declaration::PartsOf<Declared>::Arguments arguments;
    return codec::decode_into(arguments, bytes, codec);
  }

  template <class Interface, class Declared>
  static std::string run(void* object, std::string_view bytes, const codec::Codec& codec, bool& has_started) {
    using Parts = declaration::PartsOf<Declared>;
    auto arguments = codec::decode<typename Parts::Arguments>(bytes, codec);
    has_started = true;
    const auto call = [&](auto&... each) {
      return (static_cast<Interface*>(object)->*Declared::taskbag_pointer)(std::move(each)...);
    };
    if constexpr (std::is_void_v<typename Parts::Result>) {
      std::apply(call, arguments);
      return codec::encode(std::optional<bool>(), codec);
    } else {
      return codec::encode(std::apply(call, arguments), codec);
    }
  }
};

struct ServerOptions {
  // How many calls run at once. With more than one, the objects must be safe across threads.
  std::uint32_t threads = 1;
  // The most calls to hold. It holds fewer while they are slow, so that other servers get them.
  std::uint32_t prefetch = 16384;
  bool takes_durable_calls = true;
  std::vector<const codec::Codec*> codecs{};  // Beside MessagePack and JSON.
};

// Serves ordinary and durable calls, on threads of its own, from construction until stop(). It waits for a lost broker
// to come back. All servers on one queue must serve the same interfaces there.
class Server {
 public:
  // Throws `unreachable` if there is no broker.
  explicit Server(std::vector<Service> services, const std::shared_ptr<Transport>& via = transport(),
                  const ServerOptions& options = {});
  explicit Server(Service service, const std::shared_ptr<Transport>& via = transport(),
                  const ServerOptions& options = {})
      : Server(std::vector{std::move(service)}, via, options) {}
  // Waits for the calls that are running. Those that are not go to other servers.
  ~Server();

  // Until stop(). Throws if the broker turns this server away for good.
  void wait();
  // Starts no more calls. Safe from any thread, and from a method.
  void stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace taskbag::rpc
