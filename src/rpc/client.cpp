#include "taskbag/rpc/client.h"

#include <fmt/core.h>

#include "os/clock.h"
#include "os/text.h"
#include "rpc/caller.h"
#include "rpc/durable.h"
#include "rpc/naming.h"
#include "taskbag/limits.h"
#include "taskbag/rpc/dynamic_proxy.h"

namespace taskbag::rpc {

namespace {

std::string encode(const Target& target, const Stub::Encoder& arguments) {
  std::string bytes;
  try {
    arguments(*target.codec->writer(bytes));
  } catch (const Error& error) {
    throw CodecError(fmt::format("The arguments of {} cannot be encoded. {}", target.full_name, error.what()));
  }
  if (bytes.size() <= limits::payload_bytes) return bytes;
  throw CodecError(fmt::format("The arguments of {} can have at most {}. Put their data in a file, and send the name.",
                               target.full_name, os::format_size(limits::payload_bytes)));
}

Stub::Encoder from_json(std::string_view arguments) {
  return [arguments](codec::Writer& out) { codec::copy(*codec::json().reader(arguments), out); };
}

}  // namespace

struct Client::State {
  explicit State(std::shared_ptr<Transport> way)
      : transport(std::move(way)), keeper(transport->keeper()), caller(*transport) {}

  std::shared_ptr<Transport> transport;
  Keeper keeper;
  Caller caller;
};

Client::Client(std::shared_ptr<Transport> transport) : state_(std::make_shared<State>(std::move(transport))) {}

std::string Client::collect_encoded(std::string_view id, Duration timeout, const codec::Codec& codec,
                                    const Declared& exceptions) const {
  return state_->keeper.collect(id, timeout, codec, exceptions);
}

void Client::forget(std::string_view id) const { state_->keeper.forget(id); }

Stub::Stub(Client client, std::string interface, ProxyOptions options)
    : client_(std::move(client)),
      interface_(std::move(interface)),
      options_(std::move(options)),
      first_([state = client_.state_, is_intercepted = !options_.interceptors.empty()](Call call) {
        return state->caller.call(std::move(call), is_intercepted);
      }) {
  options_.queue = queue_for(interface_, std::move(options_.queue));
  for (auto each = options_.interceptors.rbegin(); each != options_.interceptors.rend(); ++each) {
    first_ = [interceptor = std::move(*each), next = std::move(first_)](Call call) {
      return interceptor(std::move(call), next);
    };
  }
  if (options_.interceptors.empty()) return;
  first_ = [state = client_.state_, next = std::move(first_)](Call call) {
    return state->caller.pass_on(next(std::move(call)));
  };
}

std::shared_ptr<const Target> Stub::target(Method method) const {
  std::string name = full_name(interface_, method);
  if (name.size() > limits::method_bytes / 2 || name.find('\n') != std::string::npos) {
    throw Unsupported(fmt::format("{:.80}: a method's name and types must be one line of at most {}.", name,
                                  os::format_size(limits::method_bytes / 2)));
  }
  return std::make_shared<const Target>(
      Target{std::move(method), std::move(name), options_.queue, options_.codec, options_.waits_for_server});
}

Reply Stub::call_encoded(const std::shared_ptr<const Target>& target, const Encoder& arguments,
                         std::optional<Duration> timeout, bool is_awaited) const {
  try {
    return first_({target, encode(*target, arguments), timeout.value_or(options_.timeout), is_awaited});
  } catch (const std::exception&) {
    Reply reply = std::make_shared<Promise>();
    reply->fail(std::current_exception());
    return reply;
  }
}

std::string Stub::submit(const Target& target, const Encoder& arguments, std::optional<Duration> timeout) const {
  return client_.state_->keeper.submit(target, encode(target, arguments), timeout.value_or(options_.timeout));
}

Interceptor observer(std::function<void(const Target&, Duration, std::exception_ptr)> on_end) {
  return [on_end = std::make_shared<decltype(on_end)>(std::move(on_end))](Call call, const Next& next) {
    const Duration start = os::uptime();
    const std::shared_ptr<const Target> target = call.target;
    Reply reply = next(std::move(call));
    reply->then([=] { (*on_end)(*target, os::uptime() - start, reply->error()); });
    return reply;
  };
}

std::shared_ptr<const Target> DynamicProxy::target(std::string method) const {
  return stub_.target({.name = std::move(method)});
}

Future<std::string> DynamicProxy::call_json(std::string method, std::string_view arguments) const {
  const std::shared_ptr<const Target> called = target(std::move(method));
  const auto to_json = [called](const std::string& bytes) {
    try {
      return transcode(bytes, *called->codec, codec::json());
    } catch (const Error& error) {
      throw CodecError(fmt::format("{} has run, but its result is no JSON. {}", called->full_name, error.what()));
    }
  };
  return {stub_.call_encoded(called, from_json(arguments), std::nullopt, false), to_json};
}

std::string DynamicProxy::submit_json(std::string method, std::string_view arguments) const {
  return stub_.submit(*target(std::move(method)), from_json(arguments), std::nullopt);
}

}  // namespace taskbag::rpc
