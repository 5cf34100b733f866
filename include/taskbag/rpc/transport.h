#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "taskbag/address.h"
#include "taskbag/units.h"

// A transport carries calls to servers and answers back, and understands neither. Deadlines, sending again and
// dropping late answers are done above it.
namespace taskbag::rpc {

// The numbers travel, and never change.
enum class Status {
  // From a server.
  ok = 0,             // The label may offer a token for the method.
  threw = 1,          // The label is the exception's name, and the body its message.
  unknown_token = 2,  // The method was not run. From here on, the body says why in words.
  unsupported = 3,    // No such interface, method or codec.
  malformed = 4,      // The arguments or the result could not be decoded or encoded.
  expired = 5,        // Its time had run out before it could start.
  returned = 6,       // The server is stopping, and has not started it. It is sent again.
  // From the transport.
  lost = 7,       // It may or may not have run.
  refused = 8,    // It has not run, and waiting will not help.
  no_server = 9,  // It has not run. The transport calls reachable() when that is worth another try.
  offline = 10,   // The same, because the transport is not connected.
};

// The views last as long as the function that they are passed to.
struct Request {
  std::uint64_t id = 0;  // New each time that a route sends.
  std::string_view queue;
  std::string_view method;  // Its name, with or without types, or a token.
  std::string_view codec;
  std::string_view arguments;
  Duration timeout{};
  bool waits_for_server = true;
  Duration sent_at{};  // For a route: the reading of std::chrono::steady_clock from which the timeout counts.
};

struct Answer {
  Status status = Status::ok;
  std::string label;
  std::string body;
};

// One client's way to the servers and back. Safe across threads. It connects, and reconnects, in the background.
class Route {
 public:
  // Called on any thread, but not from within send(). Its methods do not block, and may call send().
  class Listener {
   public:
    virtual ~Listener() = default;
    // An id that is not waiting for an answer is ignored.
    virtual void answered(std::uint64_t id, Answer&& answer) = 0;
    // The connection broke: each call that was sent and is not answered is `lost`.
    virtual void broken(const std::string& why) = 0;
    // Calls that were `offline` or had `no_server` can be sent again.
    virtual void reachable() = 0;
  };

  // Calls the listener no more.
  virtual ~Route() = default;

  // Does not wait for the network. Empty if the call is on its way, and else why the route is `offline`.
  // It throws an Error for a call that is `refused` here and now. One that `can_gather` may stay here until one of the
  // next two is called.
  virtual std::optional<std::string> send(const Request& request, bool can_gather) = 0;
  // Has what has gathered sent, and the answers heard, in the background.
  virtual void hurry() = 0;
  // Sends what has gathered. hurry() or attend() follows once somebody expects an answer.
  virtual void flush() { hurry(); }
  // The calling thread has nothing to do until `done`, so the route may hear answers on it,
  // which saves waking another. Nothing wakes it if the call times out, so it returns within a few milliseconds.
  virtual void attend(const std::function<bool()>& /*done*/, Duration /*timeout*/) { hurry(); }
};

// One server's end. Safe across threads. It waits for a lost broker to come back.
class Station {
 public:
  // It does not throw. The request names its queue, and its timeout is the time that is left.
  using Handler = std::function<void(const Request&, Answer&)>;

  struct Size {
    std::uint32_t threads = 1;   // How many will call answer_next().
    std::uint32_t prefetch = 1;  // The most calls to hold at once.
  };

  // Every answer_next() has returned by then. It sends the last answers, and gives back the calls that it holds.
  virtual ~Station() = default;

  // Returns once calls on that queue come here.
  virtual void listen(const std::string& queue) = 0;
  // Waits for a call or more, has the handler answer them on this thread, and sends the answers. False after close().
  // A call is handed to a handler at most once, and not after its timeout. Throws if it is turned away for good.
  virtual bool answer_next(const Handler& handler) = 0;
  virtual void close() = 0;
};

// Safe across threads.
class Transport {
 public:
  virtual ~Transport() = default;
  // The listener outlives the route.
  virtual std::unique_ptr<Route> route(Route::Listener& listener) = 0;
  // Throws `unreachable` if there is no broker.
  virtual std::unique_ptr<Station> station(Station::Size size) = 0;
  // Where durable calls are kept, if anywhere.
  virtual std::optional<Address> keeper() const { return std::nullopt; }
};

// Through the bag or the RabbitMQ broker that the address, or else the environment, names.
std::shared_ptr<Transport> transport(Address address = {});
// Among the clients and servers that share this object, with no broker. It has no durable calls.
std::shared_ptr<Transport> in_process();

}  // namespace taskbag::rpc
