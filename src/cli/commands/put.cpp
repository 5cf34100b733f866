#include <unistd.h>

#include "bag/strings.h"
#include "cli/bag_client.h"
#include "cli/command.h"
#include "cli/host.h"
#include "cli/submit_key.h"
#include "client/connection.h"
#include "os/file.h"
#include "os/hash.h"
#include "os/text.h"
#include "taskbag/limits.h"
#include "taskbag/producer.h"
#include "view/json.h"

namespace taskbag::cli {

namespace {

void for_each_payload(const Arguments& arguments, const std::function<void(std::string_view)>& visit) {
  for (const std::string& payload : arguments.list("PAYLOAD")) visit(payload);
  if (arguments.has("PAYLOAD")) return;
  const char separator = arguments.has("--null") ? '\0' : '\n';
  std::string block(256 * KiB, '\0');
  std::string unfinished;
  while (const std::size_t size = os::read_some(STDIN_FILENO, block.data(), block.size(), "standard input")) {
    std::string_view rest(block.data(), size);
    for (std::size_t end = 0; (end = rest.find(separator)) != std::string_view::npos; rest.remove_prefix(end + 1)) {
      visit(unfinished.empty() ? rest.substr(0, end) : unfinished.append(rest.substr(0, end)));
      unfinished.clear();
    }
    unfinished += rest;
    if (unfinished.size() > limits::payload_bytes) break;
  }
  if (!unfinished.empty()) visit(unfinished);
}

// A key stands for one write, so all the tasks go in one.
std::uint64_t put_by_key(const Arguments& arguments, Console& console, const PutOptions& options) {
  pb::Put put = client::empty_put(arguments.text("QUEUE"), options);
  pb::Strings& payloads = *put.mutable_payloads();
  for_each_payload(arguments, [&](std::string_view payload) {
    bag::append(payloads, payload);
    if (payloads.data().size() + payloads.sizes().size() > limits::payload_bytes) {
      refuse("With --key, the tasks can have at most {} together. Nothing was stored. Split them among several keys.",
             os::format_size(limits::payload_bytes));
    }
  });
  const std::uint64_t count = payloads.sizes().size();
  pb::Put timeless = put;
  timeless.clear_start_at();
  timeless.clear_expires_at();
  pb::Request request = keyed_request(arguments, os::hash(timeless.SerializeAsString()));
  *request.mutable_put() = std::move(put);
  BagClient(arguments, console).call(std::move(request));
  return count;
}

std::uint64_t put_stream(const Arguments& arguments, Console& console, const PutOptions& options) {
  Host host(arguments, console);
  Client client(host.address());
  Producer producer(client, arguments.text("QUEUE"), options);
  try {
    try {
      for_each_payload(arguments, [&](std::string_view payload) { producer.put(payload); });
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
  return producer.durable();
}

Exit run(const Arguments& arguments, Console& console) {
  PutOptions options{.priority = static_cast<int>(arguments.integer("--priority", INT32_MIN).value_or(0)),
                     .start_at = arguments.time("--at"),
                     .expires_at = arguments.time("--expires")};
  options.retries = arguments.integer("--retries", 0, limits::retries).value_or(options.retries);
  const std::uint64_t count = (arguments.has("--key") ? put_by_key : put_stream)(arguments, console, options);
  if (arguments.json()) console.out(Json::object().set("queue", arguments.text("QUEUE")).set("put", count).line());
  return Exit::ok;
}

}  // namespace

Command put_command() {
  return {"put",
          "Put a task on a queue for each line of stdin, and return once all are durable",
          {{"QUEUE", "", "Its name. It comes to exist by itself"},
           {"[PAYLOAD...]", "", "Tasks to put in place of stdin"},
           {"-0,--null", "", "Tasks are separated by NUL"},
           {"--key", "KEY", "Put all or none. For 24h, the same tasks with this key are not put again"},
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
