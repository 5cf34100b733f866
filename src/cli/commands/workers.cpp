#include "bag/resources.h"
#include "cli/command.h"
#include "cli/host.h"
#include "client/session.h"
#include "view/layout.h"
#include "view/machine_view.h"

namespace taskbag::cli {

namespace {

std::string workers_table(const pb::Workers& workers) {
  std::vector<Row> rows{{"WORKER", "GROUP", "STATE", "RUNNING", "OFFERS", "USES"}};
  for (const pb::Workers::Worker& worker : workers.workers()) {
    const std::string offers = worker.queues().empty() ? bag::Resources(worker.holder().resources()).describe()
                                                       : "to take from " + shell_line(worker.queues());
    rows.push_back({worker.holder().name(), worker.holder().group(), worker.state(), std::to_string(worker.running()),
                    offers, bag::Resources(worker.used()).describe()});
  }
  return table(rows);
}

Exit run(const Arguments& arguments, Console& console) {
  const bool drains = arguments.choice("ACTION", {"list", "drain"}) == "drain";
  if (drains != arguments.has("NAME")) refuse("Write `taskbag workers` to list them, or `taskbag workers drain NAME`.");
  net::Loop loop;
  client::Session session(loop, bag_address(arguments));
  pb::Request request;
  if (drains) {
    request.set_drain(arguments.text("NAME"));
    session.call(request);
    console.say(fmt::format("{}: it will finish its running tasks, and then leave.\n", arguments.text("NAME")));
    if (!arguments.json()) return Exit::ok;
  }
  request.mutable_list_workers();
  const pb::Reply reply = session.call(request);
  console.out(arguments.json() ? workers_json(reply.workers()).line() : workers_table(reply.workers()));
  return Exit::ok;
}

}  // namespace

Command workers_command() {
  return {"workers",
          "List a server's workers, or have one finish its tasks and leave",
          {{"[ACTION]", "list|drain", "list (the default) or drain"}, {"[NAME]", "", "The worker to drain"}},
          R"(
  taskbag workers
  taskbag workers drain big)",
          run};
}

}  // namespace taskbag::cli
