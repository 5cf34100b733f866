#include "gateway/parts.h"
#include "view/queue_view.h"

namespace taskbag::gateway {

namespace {

Json counted_queue_json(const pb::Queues::Queue& queue) {
  return queue_json(queue).set("put", queue.put()).set("finished", queue.finished());
}

Json page_json(const pb::Queues& page) {
  Json queues = Json::array();
  for (const pb::Queues::Queue& queue : page.queues()) queues.add(counted_queue_json(queue));
  return Json::object().set("queues", queues).set("next", page.more() ? Json(page.queues().rbegin()->name()) : Json());
}

Json one_queue_json(const pb::Queues::Queue& queue) {
  Json dead = Json::array();
  for (const pb::Queues::Dead& task : queue.dead_tasks()) dead.add(dead_task_json(task, std::to_string(task.id())));
  return counted_queue_json(queue).set("dead_tasks", dead);
}

}  // namespace

Part add_queues(const Context& context) {
  BagLink& bag = *context.bag;
  const auto list = [&bag](Call& call) {
    pb::Request request;
    request.mutable_list_queues()->set_after(std::string(call.query("after").value_or("")));
    request.mutable_list_queues()->set_with_emptied(call.integer("with_emptied", 0, 1) == 1);
    bag.ask(call.exchange, std::move(request), [exchange = call.exchange](pb::Reply& reply) {
      exchange.respond(json_response(page_json(reply.queues())));
    });
  };
  const auto show = [&bag](Call& call) {
    pb::Request request;
    request.mutable_list_queues()->set_queue(call.path("queue"));
    bag.ask(call.exchange, std::move(request), [exchange = call.exchange](pb::Reply& reply) {
      exchange.respond(json_response(one_queue_json(reply.queues().queues(0))));
    });
  };
  context.router.add({"GET", "/v1/queues", Right::read, "", {"with_emptied", "after"}, list});
  context.router.add({"GET", "/v1/queues/{queue}", Right::read, "", {}, show});
  return nullptr;
}

}  // namespace taskbag::gateway
