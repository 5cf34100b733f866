#include "cli/command.h"
#include "cli/host.h"
#include "os/clock.h"
#include "taskbag/client.h"
#include "view/json.h"

namespace taskbag::cli {

namespace {

Exit run(const Arguments& arguments, Console& console) {
  const auto timeout = arguments.duration("--timeout");
  const Duration start = os::uptime();
  Host host(arguments, console, timeout);
  Client client(host.address());
  const std::optional<std::string> payload = client.read(arguments.text("QUEUE"), time_left(timeout, start));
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
