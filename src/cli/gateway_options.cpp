#include "cli/gateway_options.h"

#include <boost/algorithm/string/case_conv.hpp>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>

#include "net/loop.h"

namespace taskbag::cli {

std::vector<Option> gateway_options() {
  return {{"--http", "HOST:PORT", "Serve the HTTP API and the dashboard there ($TASKBAG_HTTP)"},
          {"--tls-cert", "FILE", "Serve HTTPS with this PEM certificate chain ($TASKBAG_TLS_CERT)"},
          {"--tls-key", "FILE", "Its key ($TASKBAG_TLS_KEY)"},
          {"--plain-http", "", "Allow HTTP without TLS beyond loopback ($TASKBAG_PLAIN_HTTP=1)"},
          {"--routes", "FILE", "Ingest routes: paths whose requests are checked and queued ($TASKBAG_ROUTES)"},
          {"--tokens", "FILE", "Also accept the tokens of this file ($TASKBAG_TOKENS)"}};
}

Arguments with_gateway_environment(Arguments arguments) {
  for (const Option& option : gateway_options()) {
    std::string name = "TASKBAG_" + boost::to_upper_copy(option.key().substr(2));
    std::ranges::replace(name, '-', '_');
    const char* value = std::getenv(name.c_str());
    if (value == nullptr || *value == '\0' || arguments.has(option.key())) continue;
    if (option.value.empty()) {
      const std::string word = boost::to_lower_copy(std::string(value));
      if (word == "0" || word == "false" || word == "no") continue;
      if (word != "1" && word != "true" && word != "yes") refuse(R"({} is "{}". Set it to 1 or 0.)", name, value);
    }
    arguments.values[option.key()] = {value};
  }
  return arguments;
}

gateway::Options chosen_gateway(const Arguments& arguments, Console& console) {
  return {.listen = net::Endpoint::parse(arguments.text("--http")),
          .certificate = arguments.text("--tls-cert"),
          .key = arguments.text("--tls-key"),
          .allows_plain = arguments.has("--plain-http"),
          .routes_file = arguments.text("--routes"),
          .tokens_file = arguments.text("--tokens"),
          .on_notice = [&console](const std::string& text) { console.notice(text); }};
}

void allow_many_connections() {
  rlimit files{};
  if (::getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
}

void run_gateway(gateway::Gateway& gateway, const std::function<void()>& on_ready) {
  const net::Signals signals(gateway.loop(), {SIGINT, SIGTERM}, [&](int) { gateway.stop(); });
  gateway.run(on_ready);
}

InnerGateway::~InnerGateway() {
  gateway_.stop(false);
  if (thread_.joinable()) thread_.join();
}

void InnerGateway::start(std::function<void()> on_ready) {
  thread_ = std::thread([this, on_ready = std::move(on_ready)] { gateway_.run_despite_errors(on_ready); });
}

}  // namespace taskbag::cli
