#include "cli/bag_client.h"
#include "cli/command.h"
#include "os/text.h"
#include "view/json.h"
#include "view/layout.h"
#include "view/queue_view.h"

namespace taskbag::cli {

namespace {

using Queue = pb::Queues::Queue;

// All of them, if `name` is empty.
std::vector<Queue> find_queues(const Arguments& arguments, Console& console, const std::string& name) {
  std::vector<Queue> queues;
  if (!bag_exists(arguments)) {
    if (!name.empty()) queues.emplace_back().set_name(name);
    return queues;
  }
  BagClient bag(arguments, console);
  for (bool more = true; more;) {
    pb::Request request;
    request.mutable_list_queues()->set_queue(name);
    if (!queues.empty()) request.mutable_list_queues()->set_after(queues.back().name());
    const pb::Reply reply = bag.call(std::move(request));
    queues.insert(queues.end(), reply.queues().queues().begin(), reply.queues().queues().end());
    more = reply.queues().more();
  }
  return queues;
}

Json queues_json(const std::vector<Queue>& queues, bool with_dead_tasks) {
  Json list = Json::array();
  for (const Queue& queue : queues) {
    Json entry = queue_json(queue);
    Json dead = Json::array();
    for (const pb::Queues::Dead& task : queue.dead_tasks()) dead.add(dead_task_json(task, task.id()));
    list.add(with_dead_tasks ? entry.set("dead_tasks", dead) : entry);
  }
  return Json::object().set("queues", list);
}

std::string queues_table(const std::vector<Queue>& queues) {
  std::vector<Row> rows{{"QUEUE", "READY", "DELAYED", "RUNNING", "DEAD", "ANSWERS", "SIZE"}};
  std::vector<Row> dead{{"DEAD TASK", "ATTEMPTS", "PAYLOAD", "ERROR"}};
  for (const Queue& queue : queues) {
    rows.push_back({printable(queue.name(), limits::name_bytes), std::to_string(queue.ready()),
                    std::to_string(queue.delayed()), std::to_string(queue.running()), std::to_string(queue.dead()),
                    std::to_string(queue.answers()), os::format_size(queue.bytes())});
    for (const pb::Queues::Dead& task : queue.dead_tasks()) {
      dead.push_back({std::to_string(task.id()), std::to_string(task.attempts()), printable(task.payload(), 60),
                      printable(task.error())});
    }
  }
  return table(rows) + (dead.size() > 1 ? "\n" + table(dead) : "");
}

Exit run(const Arguments& arguments, Console& console) {
  const std::string action = arguments.choice("ACTION", {"list", "show", "purge", "requeue"});
  const std::string name = arguments.text("QUEUE");
  if (name.empty() && action != "list") refuse("Name the queue, as in: taskbag queue {} QUEUE", action);
  if (action == "list" || action == "show") {
    const std::vector<Queue> queues = find_queues(arguments, console, name);
    console.out(arguments.json() ? queues_json(queues, !name.empty()).line() : queues_table(queues));
    return Exit::ok;
  }
  pb::Request request;
  if (action == "purge") {
    request.mutable_purge()->set_queue(name);
    request.mutable_purge()->set_only_dead(arguments.has("--dead"));
  } else {
    request.set_requeue(name);
  }
  const std::uint64_t count =
      bag_exists(arguments) ? BagClient(arguments, console).call(std::move(request)).number() : 0;
  const std::string_view done = action == "purge" ? "purged" : "requeued";
  console.say(fmt::format("{}: {} {}.\n", printable(name), os::counted(count, "task"), done));
  if (arguments.json()) console.out(Json::object().set("queue", name).set(done, count).line());
  return Exit::ok;
}

}  // namespace

Command queue_command() {
  return {"queue",
          "List queues, show one's dead tasks, empty it, or put its dead tasks back",
          {{"[ACTION]", "list|show|purge|requeue", "list (the default), show, purge or requeue"},
           {"[QUEUE]", "", "Its name"},
           {"--dead", "", "Purge only the dead tasks"}},
          R"(
  taskbag queue list
  taskbag queue show thumbnails
  taskbag queue requeue thumbnails
  taskbag queue purge thumbnails --dead)",
          run};
}

}  // namespace taskbag::cli
