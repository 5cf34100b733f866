#include "bag/strings.h"
#include "gateway/ingest/route.h"
#include "gateway/parts.h"

namespace taskbag::gateway {

Part add_ingest(const Context& context, const std::vector<ingest::Route>& routes) {
  for (const ingest::Route& route : routes) {
    const auto put = [&sink = context.sink, route, task = std::make_shared<pb::Strings>()](Call& call) {
      task->Clear();
      bag::append(*task, ingest::task_for(route, call.path_parameters, call.request.body));
      sink.put(call, route.queue, *task, {}, task_created);
    };
    workflow::at(route.place, [&] { context.router.add({"POST", route.path, Right::put, route.queue, {}, put}); });
  }
  return nullptr;
}

}  // namespace taskbag::gateway
