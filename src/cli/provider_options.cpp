#include "cli/provider_options.h"

#include "cli/host.h"
#include "net/access.h"

namespace taskbag::cli {

namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// Empty if the workers can use the bag's socket.
fs::path worker_access(const Arguments& arguments, const Address& bag, bool is_local) {
  if (arguments.has("--worker-access")) return fs::absolute(arguments.text("--worker-access"));
  if (is_local && bag.access.empty()) return {};
  const fs::path file =
      fs::absolute(net::access_path(bag.access.empty() ? bag.directory : bag.access.parent_path(), pb::WORK));
  if (fs::exists(file) || arguments.has("--dry-run")) return file;
  if (!bag.access.empty()) refuse("There is no {}. Say where the workers find it with --worker-access.", file.string());
  refuse(
      "Workers on other machines reach the bag over the network, with the key in {}, and there is no such file. "
      "Start the server with: taskbag server --listen 0.0.0.0:7700",
      file.string());
}

}  // namespace

std::vector<Option> provider_options() {
  return {{"--start", "COMMAND", "Starts the machine $TASKBAG_LABEL of $TASKBAG_TYPE, and $TASKBAG_WORKER on it"},
          {"--stop", "COMMAND", "Stops the machine $TASKBAG_LABEL, and succeeds if there is none"},
          {"--list", "COMMAND", "Prints the labels of the machines that exist (optional)"},
          {"--command-timeout", "D", "For each of these, and for Slurm's tools (default: 5m, and 1m for Slurm)"},
          {"--worker-program", "PATH", "Where taskbag is on those machines (default: where it is here)"},
          {"--worker-access", "FILE", "Where worker-access.json is on them (default: where it is here)"},
          {"--worker-arg...", "WORD", "One more argument for each worker, as in --worker-arg=--sandbox"}};
}

fleet::Source chosen_source(const Arguments& arguments, const std::string& kind) {
  if (kind != "command") {
    arguments.refuse_any({"--start", "--stop", "--list"}, "is for the provider \"command\".");
  } else if (arguments.text("--start").empty() || arguments.text("--stop").empty()) {
    refuse("Give both --start and --stop: a command that starts a machine, and one that stops it.");
  }
  const Address bag = bag_address(arguments);
  const Duration usual_timeout = kind == "command" ? 5min : kind == "slurm" ? 1min : Duration(10s);
  fleet::Source source{
      .kind = kind,
      .start = arguments.text("--start"),
      .stop = arguments.text("--stop"),
      .list = arguments.text("--list"),
      .directory = fs::current_path(),
      .logs = fs::absolute((bag.access.empty() ? bag.directory : bag.access.parent_path()) / "worker-logs"),
      .worker = {arguments.text("--worker-program", fs::read_symlink("/proc/self/exe").native()), "worker"},
      .access = worker_access(arguments, bag, kind == "local"),
      .timeout = arguments.duration("--command-timeout", 100ms).value_or(usual_timeout).count()};
  source.worker.emplace_back(source.access.empty() ? "--dir" : "--access");
  source.worker.push_back(source.access.empty() ? fs::absolute(bag.directory).native() : source.access);
  std::ranges::move(arguments.list("--worker-arg"), std::back_inserter(source.worker));
  return source;
}

}  // namespace taskbag::cli
