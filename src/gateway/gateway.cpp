#include "gateway/gateway.h"

#include <fmt/core.h>

#include <thread>
#include <utility>

#include "gateway/ingest/route.h"
#include "gateway/parts.h"
#include "gateway/token_feed.h"
#include "net/loopback.h"

namespace taskbag::gateway {

namespace {

using namespace std::chrono_literals;

constexpr Duration farewell = 5s;
constexpr Duration pause_after_error = 200ms;  // It may come again at once.

[[noreturn]] void refuse(const std::string& message) { throw Error(ErrorCode::bad_input, message); }

std::optional<http::Certificate> certificate_in(const Options& options) {
  if (options.certificate.empty() && !options.key.empty()) refuse("--tls-key needs --tls-cert.");
  if (!options.certificate.empty()) {
    return http::Certificate(options.certificate, options.key.empty() ? options.certificate : options.key);
  }
  if (net::is_loopback(options.listen.host) || options.allows_plain) return std::nullopt;
  refuse(
      fmt::format("{} is not loopback, so tokens would cross the network unencrypted. Give --tls-cert and --tls-key, "
                  "or --plain-http if a proxy or the network protects them.",
                  options.listen.text()));
}

}  // namespace

struct Gateway::State {
  State(Address located, Options given) : address(std::move(located)), options(std::move(given)) {
    std::optional<http::Certificate> certificate = certificate_in(options);
    if (!options.routes_file.empty()) routes = ingest::read_routes(options.routes_file);
    if (address.broker.empty()) {
      sink = bag_sink(loop, bag.emplace(loop, address, options.on_notice));
    } else if (options.tokens_file.empty()) {
      refuse(
          "With RabbitMQ there is no bag to keep tokens. Make one with `taskbag token create --tokens FILE`, and give "
          "the gateway that --tokens FILE.");
    } else {
      sink = rabbit_sink(loop, address, options.on_notice);
    }
    tokens.set(Tokens::Source::own, options.own_tokens);
    feed.emplace(loop, tokens, bag ? &*bag : nullptr, options.tokens_file, options.on_notice);
    server.emplace(loop, net::listen_on(options.listen), std::move(certificate),
                   http::Handlers{std::bind_front(&State::check, this), std::bind_front(&State::handle, this)});
    add_parts(context.emplace(Context{loop, address, router, tokens, *server, *sink, bag ? &*bag : nullptr}));
    parts.push_back(add_ingest(*context, routes));  // Last, so that a clash is laid at a line of the user's file.
  }

  void check(const http::Request& head, const http::Exchange& exchange) {
    try {
      router.check(head);
    } catch (const Tokens::Doubt& doubt) {
      feed->resolve(doubt, exchange, true, [this, head] { router.check(head); });
    }
  }

  void handle(http::Request& request, const http::Exchange& exchange) {
    try {
      router.handle(request, exchange);
    } catch (const Tokens::Doubt& doubt) {
      feed->resolve(doubt, exchange, false,
                    [this, held = std::move(request), exchange]() mutable { router.handle(held, exchange); });
    }
  }

  // Routes are tried in this order, so the busiest come first.
  void add_parts(const Context& shared) {
    parts.push_back(add_puts(shared, routes));
    parts.push_back(add_health(shared));
    parts.push_back(add_metrics(shared));
    parts.push_back(add_openapi(shared, routes));
    parts.push_back(add_calls(shared));
    if (!bag) return;
    parts.push_back(add_jobs(shared));
    parts.push_back(add_job_changes(shared));
    parts.push_back(add_logs(shared));
    parts.push_back(add_events(shared));
    parts.push_back(add_leases(shared));
    parts.push_back(add_outcomes(shared));
    parts.push_back(add_queues(shared));
    parts.push_back(add_overview(shared));
    parts.push_back(add_dashboard(shared));
  }

  const Address address;
  Options options;
  std::vector<ingest::Route> routes;
  net::Loop loop;
  std::optional<BagLink> bag;
  std::unique_ptr<Sink> sink;
  Tokens tokens;
  std::optional<TokenFeed> feed;
  Router router{tokens};
  std::optional<Context> context;
  std::vector<Part> parts;
  std::optional<http::Server> server;  // Last, since its connections hold the parts' callbacks.
  bool is_stopping = false;
  bool is_late = false;
};

Gateway::Gateway(Address address, Options options)
    : state_(std::make_unique<State>(std::move(address), std::move(options))) {}

Gateway::~Gateway() = default;

std::string Gateway::url() const {
  return fmt::format("{}://{}", state_->options.certificate.empty() ? "http" : "https", state_->options.listen.text());
}

void Gateway::run(const std::function<void()>& on_ready) {
  State& state = *state_;
  state.loop.run_until([&] { return state.is_stopping || (state.sink->is_up() && state.feed->is_loaded()); });
  if (!state.is_stopping && on_ready) on_ready();
  state.loop.run_until([&] { return state.is_stopping; });
  state.server->stop();
  net::Timer late(state.loop, [&] { state.is_late = true; });
  late.after(farewell);
  state.loop.run_until([&] { return state.is_late || state.server->unanswered() == 0; });
}

void Gateway::run_despite_errors(std::function<void()> on_ready) {
  for (;;) {
    try {
      return run([&] {
        if (on_ready) std::exchange(on_ready, {})();
      });
    } catch (const std::exception& error) {
      state_->options.on_notice(fmt::format("The gateway met an error, and goes on: {}", error.what()));
      std::this_thread::sleep_for(pause_after_error);
    }
  }
}

void Gateway::stop(bool waits) {
  state_->loop.post([this, waits] {
    state_->is_stopping = true;
    state_->is_late = state_->is_late || !waits;
  });
}

net::Loop& Gateway::loop() { return state_->loop; }

}  // namespace taskbag::gateway
