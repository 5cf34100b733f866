#include "cli/gateway_options.h"
#include "cli/host.h"
#include "cli/readiness.h"

namespace taskbag::cli {

namespace {

Exit run(const Arguments& typed, Console& console) {
  const Arguments arguments = with_gateway_environment(typed);
  if (!arguments.has("--http")) refuse("Say where to listen, as in: taskbag gateway --http 127.0.0.1:8080");
  allow_many_connections();
  gateway::Gateway gateway(bag_address(arguments), chosen_gateway(arguments, console));
  run_gateway(gateway, [&] { announce_ready(console, "at " + gateway.url()); });
  return Exit::ok;
}

}  // namespace

Command gateway_command() {
  return {"gateway", "Serve HTTP in front of a bag, or of RabbitMQ, until Ctrl-C or SIGTERM", gateway_options(),
          R"(
  taskbag gateway --http 127.0.0.1:8080
  taskbag gateway --access bag.json --http 0.0.0.0:8443 --tls-cert chain.pem --tls-key key.pem
  TASKBAG_BROKER=amqp://broker taskbag gateway --http 127.0.0.1:8080 --tokens tokens.jsonl --routes routes.yaml)",
          run};
}

}  // namespace taskbag::cli
