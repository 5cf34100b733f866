#include "cli/command.h"
#include "cli/host.h"
#include "cli/json.h"
#include "taskbag/client.h"

namespace taskbag::cli {

namespace {

Exit run(const Arguments& arguments, Console& console) {
  const Duration timeout = arguments.duration("--timeout").value_or(forever);
  Host host(arguments, console);
  const std::optional<std::string> payload = Client(host.address()).read(arguments.text("QUEUE"), timeout);
  if (arguments.json()) {
    console.out(Json::object().set("payload", payload ? Json::payload(*payload) : Json()).line());
  } else if (payload) {
    console.out(*payload + (arguments.has("--null") ? '\0' : '\n'));
  }
  return payload ? Exit::ok : Exit::not_ok;
}

}  // namespace

Command read_command() {
  return {"read",
          "Print a queue's first task without removing it",
          {{"QUEUE", "", "Its name"},
           {"--timeout", "D", "Wait no longer, and exit with 1 if there was none"},
           {"-0,--null", "", "End the task with NUL"}},
          R"(
  taskbag read thumbnails --timeout 0s)",
          run};
}

}  // namespace taskbag::cli
