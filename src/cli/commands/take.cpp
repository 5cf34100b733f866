#include <algorithm>

#include "cli/command.h"
#include "cli/host.h"
#include "os/clock.h"
#include "taskbag/client.h"
#include "view/json.h"

namespace taskbag::cli {

namespace {

constexpr std::int64_t most_at_once = 16'384;

Exit run(const Arguments& arguments, Console& console) {
  const std::int64_t count = arguments.integer("--count", 0, INT64_MAX).value_or(1);
  const auto timeout = arguments.duration("--timeout");
  const std::string_view separator(arguments.has("--null") ? "\0" : "\n", 1);
  const Duration start = os::uptime();
  Host host(arguments, console, timeout);
  Client client(host.address());

  std::int64_t taken = 0;
  if (arguments.json()) console.out(R"({"payloads": [)");
  while (taken < count) {
    const Duration left = time_left(timeout, start);
    std::vector<Task> tasks = client.take_many(arguments.text("QUEUE"), std::min(count - taken, most_at_once), left);
    if (tasks.empty()) break;
    for (const Task& task : tasks) {
      if (arguments.json()) {
        console.out((taken == 0 ? "" : ", ") + Json::payload(task.payload()).text());
      } else {
        console.out(task.payload());
        console.out(separator);
      }
      ++taken;
    }
    console.flush();
    client.finish(tasks);
  }
  if (arguments.json()) console.out("]}\n");
  return taken == count ? Exit::ok : Exit::not_ok;
}

}  // namespace

Command take_command() {
  return {"take",
          "Print tasks from a queue, a line each, and then remove them",
          {{"QUEUE", "", "Its name"},
           {"-n,--count", "N", "How many (default: 1)"},
           {"--timeout", "D", "Wait no longer, and exit with 1 if there were fewer"},
           {"-0,--null", "", "End each task with NUL"}},
          R"(
  taskbag take thumbnails
  taskbag take thumbnails --count 100 --timeout 5s)",
          run};
}

}  // namespace taskbag::cli
