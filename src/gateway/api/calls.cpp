#include <fmt/core.h>

#include <algorithm>
#include <atomic>

#include "gateway/parts.h"
#include "taskbag/rpc/dynamic_proxy.h"
#include "workflow/json_events.h"

namespace taskbag::gateway {

namespace {

constexpr Duration longest_call = std::chrono::minutes(5);

// A client that goes waits for its open calls. This ends them, so that a gateway can stop.
class CuttableTransport final : public rpc::Transport {
 public:
  explicit CuttableTransport(const Address& address) : inner_(rpc::transport(address)) {}

  std::unique_ptr<rpc::Route> route(rpc::Route::Listener& listener) override {
    listener_ = &listener;
    return std::make_unique<Route>(inner_->route(listener), is_cut_);
  }
  std::unique_ptr<rpc::Station> station(rpc::Station::Size size) override { return inner_->station(size); }
  std::optional<Address> keeper() const override { return inner_->keeper(); }

  void cut() {
    is_cut_ = true;
    listener_->broken(why_cut);  // Fails the calls that were sent,
    listener_->reachable();      // and has those that were held back try the route.
  }

 private:
  static constexpr const char* why_cut = "The gateway is stopping.";

  class Route final : public rpc::Route {
   public:
    Route(std::unique_ptr<rpc::Route> inner, const std::atomic<bool>& is_cut)
        : inner_(std::move(inner)), is_cut_(is_cut) {}

    std::optional<std::string> send(const rpc::Request& request, bool can_gather) override {
      if (is_cut_) throw Error(ErrorCode::unreachable, why_cut);
      return inner_->send(request, can_gather);
    }
    void hurry() override { inner_->hurry(); }

   private:
    std::unique_ptr<rpc::Route> inner_;
    const std::atomic<bool>& is_cut_;
  };

  std::shared_ptr<rpc::Transport> inner_;
  rpc::Route::Listener* listener_ = nullptr;
  std::atomic<bool> is_cut_ = false;
};

http::Response failure(int status, std::string_view kind, std::string_view detail, std::string_view exception = {}) {
  http::Response response = http::problem(status, detail);
  response.body.pop_back();
  Json body = Json::literal(response.body).set("kind", kind);
  if (!exception.empty()) body.set("exception", exception);
  response.body = body.line();
  return response;
}

http::Response response_for(Outcome<std::string>& outcome) {
  try {
    return json_response(Json::object().set("result", Json::literal(std::move(outcome.value()))));
  } catch (const rpc::RemoteError& error) {
    return failure(422, "exception", error.message(), error.name());
  } catch (const rpc::Unsupported& error) {
    return failure(404, "unsupported", error.what());
  } catch (const rpc::Timeout& error) {
    return failure(504, "timeout", error.what());
  } catch (const rpc::Unreachable& error) {  // Its own words would say where the bag is.
    return error.may_have_run()
               ? failure(502, "unreachable", "The way to its server broke. The call may or may not have run.")
               : failure(503, "unreachable", "No server of that interface could be reached. The call was not run.");
  } catch (const rpc::CodecError& error) {
    return failure(502, "result", error.what());
  } catch (const std::exception&) {
    return http::current_problem();
  }
}

// A call names its target as INTERFACE.METHOD, on a queue that is named for the interface. A dot in either could make
// it another interface's, or a queue of durable calls.
void check_names(std::string_view interface, std::string_view method) {
  const auto is_unfit = [](unsigned char letter) { return letter == '.' || letter < ' '; };
  if (interface.size() > limits::name_bytes || std::ranges::any_of(interface, is_unfit)) {
    throw http::Refusal(400, "An interface is named as in C++, with no dot.", "interface");
  }
  if (method.substr(0, method.find('(')).find('.') != std::string_view::npos) {
    throw http::Refusal(400, "A method's name has no dot.", "method");
  }
}

// On RabbitMQ the queues of calls and of tasks share their names, so a scope with a star would reach both.
void check_named_exactly(const Token& token, const std::string& interface) {
  const auto names_it = [&](const Scope& scope) { return scope.right == Right::call && scope.subject == interface; };
  if (token.may(Right::admin) || std::ranges::any_of(token.scopes, names_it)) return;
  throw http::Refusal(403, fmt::format("With RabbitMQ, this needs the very scope call:{}.", interface));
}

// Walks a body, which must be one list.
class ArgumentCheck final : public workflow::JsonVisitor {
 public:
  void visit(const workflow::JsonEvent& event) override {
    if (std::exchange(has_begun_, true) || event.kind == workflow::JsonEvent::Kind::list) return;
    throw http::Refusal(400, "The body must be a JSON list of arguments.");
  }
  void leave() override {}

 private:
  bool has_begun_ = false;
};

class Calls {
 public:
  explicit Calls(const Context& context) : loop_(context.loop), address_(context.address) {}
  Calls(const Calls&) = delete;
  Calls& operator=(const Calls&) = delete;
  ~Calls() {
    if (client_) transport_->cut();
  }

  void make(const Call& call) {
    const std::string_view arguments = call.request.body.empty() ? std::string_view("[]") : call.request.body;
    check_names(call.path("interface"), call.path("method"));
    if (!address_.broker.empty()) check_named_exactly(*call.token, call.path("interface"));
    ArgumentCheck check;
    workflow::walk_json(arguments, "The body", check);
    rpc::ProxyOptions options{.waits_for_server = call.integer("wait", 0, 1) != 0, .codec = &codec::json()};
    options.timeout = call.duration("timeout", longest_call).value_or(options.timeout);
    if (!client_) client_.emplace(transport_ = std::make_shared<CuttableTransport>(address_));
    const rpc::DynamicProxy proxy(*client_, call.path("interface"), std::move(options));
    const auto answer = [&loop = loop_, exchange = call.exchange](Outcome<std::string> outcome) {
      loop.post([exchange, response = response_for(outcome)] { exchange.respond(response); });
    };
    try {
      proxy.call_json(call.path("method"), arguments).then(answer);
    } catch (const rpc::Unsupported& error) {
      throw http::Refusal(400, error.what(), "method");
    }
  }

 private:
  net::Loop& loop_;
  const Address& address_;
  std::shared_ptr<CuttableTransport> transport_;
  std::optional<rpc::Client> client_;
};

}  // namespace

Part add_calls(const Context& context) {
  const auto calls = std::make_shared<Calls>(context);
  const auto make = std::bind_front(&Calls::make, &*calls);
  context.router.add({"POST", "/v1/calls/{interface}/{method}", Right::call, "{interface}", {"timeout", "wait"}, make});
  return calls;
}

}  // namespace taskbag::gateway
