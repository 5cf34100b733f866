#include "worker/worker.h"

#include <unistd.h>

#include <csignal>

#include "cli/command.h"
#include "cli/host.h"
#include "cli/resource_options.h"
#include "os/host.h"
#include "taskbag/client.h"

namespace taskbag::cli {

namespace {

using namespace std::chrono_literals;

Exit run(const Arguments& arguments, Console& console) {
  bool is_done = false;
  worker::Worker::Options options{.name = arguments.text("--name", fmt::format("{}-{}", os::host_name(), ::getpid())),
                                  .resources = offered_resources(arguments),
                                  .idle_timeout = arguments.duration("--idle-timeout"),
                                  .on_notice = [&](const std::string& text) { console.notice(text); },
                                  .on_done = [&] { is_done = true; }};
  read_resources(arguments, options.resources);

  net::Loop loop;
  Address address = bag_address(arguments);
  // The first wait lets a script start a server and its workers together.
  address.first_patience = address.access.empty() ? 5s : forever;
  address.patience = forever;
  worker::Worker worker(loop, address, std::move(options));
  bool is_interrupted = false;
  const net::Signals signals(loop, {SIGINT, SIGTERM}, [&](int signal) {
    if (signal == SIGTERM || std::exchange(is_interrupted, true)) return worker.stop();
    console.notice("Letting the running tasks finish. Press Ctrl-C again to stop them, and have them run elsewhere.");
    worker.drain();
  });
  loop.run_until([&] { return is_done; });
  return is_interrupted ? Exit::interrupted : Exit::ok;
}

}  // namespace

Command worker_command() {
  return {"worker",
          "Run a server's tasks on this machine",
          {{"-j,--slots", "N", "How many cores to offer (default: all that it may use)"},
           {"--name", "NAME", "(default: the host and the process id)"},
           {"--idle-timeout", "D", "Leave after this long without a task"},
           {"--memory", "SIZE", "How much memory to offer (default: all that it may use)"},
           {"--gpus", "N", "How many GPUs to offer (default: all that it may use)"},
           {"--resource...", "NAME[=N]", "A named resource to offer, such as licence=2"}},
          R"(
  taskbag worker
  taskbag worker --name big --slots 64 --resource licence=2 --idle-timeout 10m)",
          run};
}

}  // namespace taskbag::cli
