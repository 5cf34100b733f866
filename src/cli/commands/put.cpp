#include <unistd.h>

#include "cli/command.h"
#include "cli/host.h"
#include "cli/json.h"
#include "os/file.h"
#include "os/text.h"
#include "taskbag/limits.h"
#include "taskbag/producer.h"

namespace taskbag::cli {

namespace {

void put_lines(Producer& producer, char separator) {
  std::string block(256 * KiB, '\0');
  std::string unfinished;
  while (const std::size_t size = os::read_some(STDIN_FILENO, block.data(), block.size(), "standard input")) {
    std::string_view rest(block.data(), size);
    for (std::size_t end = 0; (end = rest.find(separator)) != std::string_view::npos; rest.remove_prefix(end + 1)) {
      producer.put(unfinished.empty() ? rest.substr(0, end) : unfinished.append(rest.substr(0, end)));
      unfinished.clear();
    }
    unfinished += rest;
    if (unfinished.size() > limits::payload_bytes) break;
  }
  if (!unfinished.empty()) producer.put(unfinished);
}

Exit run(const Arguments& arguments, Console& console) {
  PutOptions options{.priority = static_cast<int>(arguments.integer("--priority", INT32_MIN).value_or(0)),
                     .start_at = arguments.time("--at"),
                     .expires_at = arguments.time("--expires")};
  options.retries = arguments.integer("--retries", 0, limits::retries).value_or(options.retries);
  Host host(arguments, console);
  Client client(host.address());
  Producer producer(client, arguments.text("QUEUE"), options);
  try {
    try {
      for (const std::string& payload : arguments.list("PAYLOAD")) producer.put(payload);
      if (!arguments.has("PAYLOAD")) put_lines(producer, arguments.has("--null") ? '\0' : '\n');
    } catch (const Error&) {
      producer.flush();  // So that the count below is final.
      throw;
    }
    producer.flush();
  } catch (const Error& error) {
    if (producer.durable() == 0) throw;
    throw Error(error.code(),
                fmt::format("{} It had stored the first {}.", error.what(), os::counted(producer.durable(), "task")));
  }
  if (arguments.json())
    console.out(Json::object().set("queue", arguments.text("QUEUE")).set("put", producer.durable()).line());
  return Exit::ok;
}

}  // namespace

Command put_command() {
  return {"put",
          "Put a task on a queue for each line of stdin, and return once all are durable",
          {{"QUEUE", "", "Its name. It comes to exist by itself"},
           {"[PAYLOAD...]", "", "Tasks to put in place of stdin"},
           {"-0,--null", "", "Tasks are separated by NUL"},
           {"--priority", "N", "Higher goes first (default: 0)"},
           {"--at", "TIME", "Deliver no earlier: RFC 3339, seconds since the epoch, or +30s"},
           {"--expires", "TIME", "What still waits then goes on the dead list"},
           {"--retries", "N", "Extra attempts before a failing task is dead (default: 7)"}},
          R"(
  ls *.png | taskbag put thumbnails
  taskbag put reminders --at +2h 'water the plants')",
          run};
}

}  // namespace taskbag::cli
