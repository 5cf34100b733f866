#include "view/queue_view.h"

namespace taskbag::inline view {

Json queue_json(const pb::Queues::Queue& queue) {
  Json entry = Json::object();
  entry.set("name", queue.name()).set("ready", queue.ready()).set("delayed", queue.delayed());
  entry.set("running", queue.running()).set("dead", queue.dead()).set("bytes", queue.bytes());
  return entry.set("answers", queue.answers());
}

Json dead_task_json(const pb::Queues::Dead& task, const Json& id) {
  Json entry = Json::object();
  return entry.set("id", id).set("attempts", task.attempts()).set("error", task.error()).set("payload", task.payload());
}

}  // namespace taskbag::inline view
