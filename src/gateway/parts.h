#pragma once

#include <filesystem>
#include <memory>

#include "gateway/bag_link.h"
#include "gateway/router.h"
#include "gateway/sink.h"
#include "gateway/tokens.h"
#include "http/server.h"

namespace taskbag::gateway {

namespace ingest {
struct Route;
}

// What the parts of a gateway share. It outlives them, and all run on its loop.
struct Context {
  net::Loop& loop;
  const Address& address;
  Router& router;
  const Tokens& tokens;
  const http::Server& server;
  Sink& sink;
  BagLink* bag;  // Null where the gateway feeds RabbitMQ. Only the parts that say so are added then.
};

// Each part adds its routes, and returns whatever state must last as long as they do.
using Part = std::shared_ptr<void>;

Part add_queues(const Context& context);
Part add_leases(const Context& context);
Part add_outcomes(const Context& context);
Part add_health(const Context& context);   // Also for RabbitMQ.
Part add_metrics(const Context& context);  // Also for RabbitMQ, like the next three.
Part add_puts(const Context& context, const std::vector<ingest::Route>& routes);
Part add_openapi(const Context& context, const std::vector<ingest::Route>& routes);
Part add_ingest(const Context& context, const std::vector<ingest::Route>& routes);
Part add_calls(const Context& context);  // Also for RabbitMQ.
Part add_jobs(const Context& context);
Part add_job_changes(const Context& context);
Part add_logs(const Context& context);
Part add_events(const Context& context);
Part add_overview(const Context& context);
Part add_dashboard(const Context& context);

}  // namespace taskbag::gateway
