#include "bag/resources.h"
#include "cli/command.h"
#include "cli/host.h"
#include "client/session.h"
#include "view/json.h"
#include "view/layout.h"

namespace taskbag::cli {

namespace {

Json resources_json(const bag::Resources::List& resources) {
  Json amounts = Json::object();
  for (const pb::Resource& resource : resources) amounts.set(resource.name(), resource.amount());
  return amounts;
}

Json workers_json(const pb::Workers& workers) {
  Json list = Json::array();
  for (const pb::Workers::Worker& worker : workers.workers()) {
    const pb::Holder& holder = worker.holder();
    Json entry = Json::object();
    entry.set("name", holder.name())
        .set("state", worker.state())
        .set("pid", holder.pid() != 0 ? Json(holder.pid()) : Json());
    entry.set("slots", bag::Resources(holder.resources())[bag::Resources::cores]).set("running", worker.running());
    entry.set("resources", resources_json(holder.resources())).set("used", resources_json(worker.used()));
    entry.set("group", holder.group().empty() ? Json() : Json(holder.group()));
    list.add(entry.set("queues", Json::array_of(worker.queues())));
  }
  return Json::object().set("workers", list);
}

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
