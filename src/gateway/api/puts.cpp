#include <boost/algorithm/string/predicate.hpp>
#include <fmt/core.h>

#include "bag/strings.h"
#include "gateway/ingest/route.h"
#include "gateway/parts.h"
#include "taskbag/values.h"

namespace taskbag::gateway {

namespace {

constexpr int most_in_a_batch = 1'000'000;

PutOptions options_in(const Call& call) {
  PutOptions options;
  if (call.query_parameters.empty()) return options;
  options.priority = static_cast<int>(call.integer("priority", INT32_MIN, INT32_MAX).value_or(0));
  options.retries = call.integer("retries", 0, limits::retries).value_or(options.retries);
  options.start_at = call.time("at");
  options.expires_at = call.time("expires");
  return options;
}

void add_task(pb::Strings& tasks, std::string_view payload) {
  if (tasks.sizes_size() == most_in_a_batch) throw http::Refusal(413, "A batch can have at most a million tasks.");
  bag::append(tasks, payload);
}

// As `taskbag put` reads them, and with the line ends of HTTP too.
pb::Strings lines_in(std::string_view body) {
  pb::Strings tasks;
  tasks.mutable_data()->reserve(body.size());
  while (!body.empty()) {
    const std::string_view line = body.substr(0, body.find('\n'));
    body.remove_prefix(std::min(line.size() + 1, body.size()));
    add_task(tasks, line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0)));
  }
  return tasks;
}

pb::Strings strings_in(std::string_view body) {
  const std::unique_ptr<codec::Reader> reader = codec::json().reader(body);
  codec::Cursor in(*reader);
  pb::Strings tasks;
  try {
    for (std::size_t left = in.take<codec::List>().size; left > 0; --left) add_task(tasks, in.take<std::string_view>());
  } catch (const Error&) {
    throw http::Refusal(
        400, "A batch in JSON is a list of strings. Send other values a line each, as application/x-ndjson.");
  }
  return tasks;
}

// A route is of no use if those whom it checks can go around it.
const std::string& unchecked_queue(const Call& call, const std::vector<ingest::Route>& routes) {
  const std::string& queue = call.path("queue");
  const auto route = std::ranges::find(routes, queue, &ingest::Route::queue);
  if (route == routes.end() || call.token->may(Right::admin)) return queue;
  throw http::Refusal(403, fmt::format("This queue takes its tasks through POST {}, which checks them. Any other put "
                                       "needs a token with the scope admin.",
                                       route->path));
}

http::Response batch_created(QueueTaskId first, std::size_t count) {
  return json_response(Json::object().set("first_id", std::to_string(first)).set("count", count), 201);
}

}  // namespace

Part add_puts(const Context& context, const std::vector<ingest::Route>& routes) {
  const std::vector<std::string> options{"priority", "retries", "at", "expires"};
  Sink& sink = context.sink;
  const auto put_one = [&sink, &routes, task = std::make_shared<pb::Strings>()](Call& call) {
    task->Clear();
    bag::append(*task, call.request.body);
    sink.put(call, unchecked_queue(call, routes), *task, options_in(call), task_created);
    if (task->data().size() > MiB) pb::Strings().Swap(task.get());
  };
  const auto put_many = [&sink, &routes](Call& call) {
    const std::string& queue = unchecked_queue(call, routes);
    const bool is_json = boost::istarts_with(call.request.header("content-type").value_or(""), "application/json");
    const pb::Strings tasks = is_json ? strings_in(call.request.body) : lines_in(call.request.body);
    if (tasks.sizes().empty()) throw http::Refusal(400, "The batch has no tasks.");
    sink.put(call, queue, tasks, options_in(call), batch_created);
  };
  context.router.add({"POST", "/v1/queues/{queue}/tasks", Right::put, "{queue}", options, put_one});
  context.router.add({"POST", "/v1/queues/{queue}/batches", Right::put, "{queue}", options, put_many});
  return nullptr;
}

}  // namespace taskbag::gateway
