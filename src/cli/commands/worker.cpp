#include "worker/worker.h"

#include <unistd.h>

#include <charconv>
#include <csignal>

#include "cli/command.h"
#include "cli/host.h"
#include "cli/resource_options.h"
#include "fleet/slurm.h"
#include "os/clock.h"
#include "os/host.h"
#include "sandbox/sandbox.h"
#include "taskbag/client.h"

namespace taskbag::cli {

namespace {

using namespace std::chrono_literals;

void read_allocation(const Arguments& arguments, Console& console, worker::Worker::Options& options) {
  const std::string job = fleet::own_slurm_job();
  options.allocation = arguments.text("--allocation", job.empty() ? "" : "slurm-" + job);
  options.machine = static_cast<std::uint32_t>(arguments.integer("--machine", 1).value_or(0));
  const std::string plan = arguments.text("--plan", "0");
  const auto [end, error] = std::from_chars(plan.data(), plan.data() + plan.size(), options.plan);
  if (error != std::errc() || end != plan.data() + plan.size()) refuse(R"(--plan takes a number, not "{}".)", plan);
  std::optional<Duration> left = arguments.duration("--time-left", 1ms);
  try {
    if (!left && !job.empty()) left = fleet::slurm_time_left();
  } catch (const Error& failure) {
    console.notice(fmt::format("The end of Slurm's job {} is unknown, so give --time-left. {}", job, failure.what()));
  }
  if (left) options.ends_at = os::uptime() + *left;
}

Exit run(const Arguments& arguments, Console& console) {
  net::Loop loop;
  bool is_done = false;
  worker::Worker::Options options{.name = arguments.text("--name", fmt::format("{}-{}", os::host_name(), ::getpid())),
                                  .resources = offered_resources(arguments),
                                  .idle_timeout = arguments.duration("--idle-timeout"),
                                  .on_notice = [&](const std::string& text) { console.notice(text); },
                                  .on_done = [&] { is_done = true; }};
  read_resources(arguments, options.resources);
  read_allocation(arguments, console, options);

  Address address = bag_address(arguments);
  // The first wait lets a script start a server and its workers together.
  address.first_patience = address.access.empty() ? 5s : forever;
  address.patience = forever;
  // The machine of a plan costs money, and its server may have died with the command that rented it.
  if (options.plan != 0) address.first_patience = address.patience = address.access.empty() ? 10s : 2min;
  const std::optional<std::uint64_t> cache = arguments.size("--cache");
  if (const std::string directory = arguments.text("--sandbox"); !directory.empty()) {
    options.stage = sandbox::open_sandbox(loop, address, directory, cache.value_or(sandbox::default_cache_bytes));
  } else if (cache) {
    refuse("--cache is the size of a sandbox's cache. Add --sandbox DIR.");
  }
  worker::Worker worker(loop, address, std::move(options));
  net::Timer out_of_time(loop, [&] {
    console.notice("Its time is up, so the worker is stopping.");
    worker.stop();
  });
  if (const auto left = arguments.duration("--time-left")) out_of_time.after(*left);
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
  return {
      "worker",
      "Run a server's tasks on this machine",
      {{"-j,--slots", "N", "How many cores to offer (default: all that it may use)"},
       {"--name", "NAME", "(default: the host and the process id)"},
       {"--idle-timeout", "D", "Leave after this long without a task"},
       {"--time-left", "D", "Take no task that would outlast this, and then stop (default: ask Slurm, if under it)"},
       {"--allocation", "LABEL", "It runs on this machine of a fleet or a plan, whose end costs no task a retry"},
       {"--plan", "ID", "The run of a plan that has rented its machine"},
       {"--machine", "N", "Which of that plan's machines it is"},
       {"--sandbox", "DIR", "Share no files with the jobs: run each task under DIR, with files from the server"},
       {"--cache", "SIZE", "How much the sandbox keeps for later tasks (default: 10G)"},
       {"--memory", "SIZE", "How much memory to offer (default: all that it may use)"},
       {"--gpus", "N", "How many GPUs to offer (default: all that it may use)"},
       {"--resource...", "NAME[=N]", "A named resource to offer, such as licence=2"}},
      R"(
  taskbag worker
  taskbag worker --name big --slots 64 --resource licence=2 --idle-timeout 10m)",
      run};
}

}  // namespace taskbag::cli
