#include <fmt/format.h>

#include "cli/command.h"
#include "cli/host.h"
#include "taskbag/rpc/dynamic_proxy.h"
#include "view/json.h"

namespace taskbag::cli {

namespace {

constexpr Option timeout_option{"--timeout", "D", "Wait no longer, connecting included (default: 30s)"};

Duration timeout_in(const Arguments& arguments) {
  return arguments.duration("--timeout").value_or(rpc::ProxyOptions().timeout);
}

std::string json_list(const std::vector<std::string>& values) {
  for (const std::string& value : values) {
    try {
      codec::json().reader(value);
    } catch (const Error& error) {
      refuse(
          "The argument {:.80} is not JSON. {} A string needs quotes of its own, as in '\"tea\"'. Nothing was called.",
          value, error.what());
    }
  }
  return fmt::format("[{}]", fmt::join(values, ","));
}

template <class Call>
Exit print(Console& console, Call call) {
  try {
    console.out(call() + '\n');
    return Exit::ok;
  } catch (const rpc::RemoteError& error) {
    console.notice(error.what());
    return Exit::not_ok;
  }
}

Exit call(const Arguments& arguments, Console& console) {
  const std::string list = json_list(arguments.list("JSON_ARG"));
  const std::string method = arguments.text("METHOD");
  const rpc::DynamicProxy proxy(bag_address(arguments), arguments.text("INTERFACE"),
                                {.queue = arguments.text("--queue"),
                                 .timeout = timeout_in(arguments),
                                 .waits_for_server = !arguments.has("--no-wait"),
                                 .codec = &codec::json()});
  if (!arguments.has("--durable")) return print(console, [&] { return proxy.call_json(method, list).get(); });
  const std::string id = proxy.submit_json(method, list);
  console.out(arguments.json() ? Json::object().set("id", id).line() : id + '\n');
  return Exit::ok;
}

Exit collect(const Arguments& arguments, Console& console) {
  const rpc::Client client(bag_address(arguments));
  const std::string id = arguments.text("ID");
  return print(console, [&] { return client.collect_encoded(id, timeout_in(arguments), codec::json()); });
}

}  // namespace

Command call_command() {
  return {"call",
          "Call a remote method, and print its result as JSON",
          {{"INTERFACE", "", "Its qualified C++ name"},
           {"METHOD", "", "Its name, with the types of its parameters if overloads need telling apart"},
           {"[JSON_ARG...]", "", "One JSON value for each parameter"},
           timeout_option,
           {"--queue", "NAME", "Where it is served (default: the interface's name)"},
           {"--no-wait", "", "Fail at once if nobody serves it"},
           {"--durable", "", "Store the call as a task, and print an id for `taskbag collect`"}},
          R"(
  taskbag call demo::Calculator add 2 3
  taskbag call demo::Calculator 'add(double,double)' 2 3
  taskbag call demo::Calculator mean '[1, 2, 6]' --durable)",
          call};
}

Command collect_command() {
  return {"collect",
          "Wait for the result of a durable call, and print it as JSON",
          {{"ID", "", "What `taskbag call --durable`, or the library, gave"}, timeout_option},
          R"(
  taskbag collect demo::Calculator/17 --timeout 10m)",
          collect};
}

}  // namespace taskbag::cli
