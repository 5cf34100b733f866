#include "fleet/fleet.h"

#include <algorithm>
#include <thread>

#include "cli/bag_client.h"
#include "cli/provider_options.h"
#include "cli/resource_options.h"
#include "fleet/keeper.h"
#include "fleet/sizing.h"
#include "fleet/slurm.h"
#include "os/clock.h"
#include "os/host.h"
#include "os/text.h"
#include "view/json.h"
#include "view/layout.h"

namespace taskbag::cli {

namespace {

using namespace std::chrono_literals;
using fleet::Fleet;
using fleet::Stored;
using State = fleet::Allocation::State;

constexpr std::size_t longest_name = 64;
constexpr std::size_t most_fleets = 100;

std::vector<Option> options_of_add() {
  std::vector<Option> options{
      {"--name", "NAME", "(default: the provider's)"},
      {"--max-workers", "N", "How many allocations it may have, pending ones included (default: 4)"},
      {"--idle-timeout", "D", "When a worker without a task leaves (default: 5m)"},
      {"--time-limit", "D", "How long an allocation lasts (default: as long as the provider lets it)"},
      {"--cores", "N", "The most for one allocation (default: 8, or what one task needs)"},
      {"--memory", "SIZE", "The same (default: what its tasks ask for)"},
      {"--gpus", "N", "The same (default: what one task needs)"},
      {"--provide...", "NAME[=N]", "A named resource that each worker has"},
      {"--type", "TYPE", "What --start and --stop get as $TASKBAG_TYPE"},
      {"--boot-timeout", "D", "How long a machine that has started may be without a worker (default: 10m)"},
      {"--dry-run", "", "Print how the largest allocation would be started, and add nothing"}};
  std::ranges::copy(provider_options(), std::back_inserter(options));
  return options;
}

Fleet chosen_fleet(const Arguments& arguments) {
  if (!arguments.has("WHICH")) refuse("Say where the workers come from: taskbag fleet add slurm|command|local");
  const std::string kind = arguments.choice("WHICH", {"slurm", "command", "local"});
  if (kind != "slurm" && !arguments.program.empty()) refuse("What follows -- is for sbatch, so it needs slurm.");
  if (kind != "command") arguments.refuse_any({"--type"}, "is for the provider \"command\".");
  fleet::check_sbatch_arguments(arguments.program);
  bag::Resources largest;
  read_resources(arguments, largest);
  const bag::Resources offered = offered_resources(arguments);
  if (kind == "local" && !arguments.has("--cores")) largest.set(bag::Resources::cores, offered[bag::Resources::cores]);
  Fleet fleet{.name = arguments.text("--name", kind),
              .id = os::random_id(),
              .source = chosen_source(arguments, kind),
              .type = arguments.text("--type"),
              .max_workers = arguments.integer("--max-workers", 1, fleet::most_workers).value_or(4),
              .largest = fleet::Size::of(largest),
              .time_limit = arguments.duration("--time-limit", 1s).value_or(0s).count(),
              .idle_timeout = arguments.duration("--idle-timeout", 1s).value_or(5min).count(),
              .boot_timeout = arguments.duration("--boot-timeout", 1s).value_or(10min).count()};
  fleet.source.sbatch_arguments = arguments.program;
  bag::Resources named = offered;
  named -= fleet::Size::of(offered).resources();
  for (const auto& [name, amount] : named.amounts()) {
    if (amount > 0) fleet.provides[name] = amount;
  }
  if (fleet.name.empty() || fleet.name.size() > longest_name || printable(fleet.name) != fleet.name)
    refuse("--name takes 1 to {} bytes of plain text.", longest_name);
  if (encode(fleet).size() > fleet::settings_bytes)
    refuse("A fleet's commands and arguments can have {} together. Put them in a script.",
           os::format_size(fleet::settings_bytes));
  return fleet;
}

std::vector<Stored> fleets_in(BagClient& bag, Console& console) {
  return fleet::read_fleets(bag.session(), [&](const std::string& text) { console.notice(text); });
}

std::optional<Stored> fleet_named(const std::string& name, BagClient& bag, Console& console) {
  for (Stored& stored : fleets_in(bag, console)) {
    if (stored.fleet.name == name) return std::move(stored);
  }
  return std::nullopt;
}

Json fleet_json(const Fleet& fleet) {
  Json allocations = Json::array();
  for (const fleet::Allocation& allocation : fleet.allocations) {
    Json entry = Json::object().set("label", fleet.label(allocation)).set("state", state_name(allocation.state));
    entry.set("cores", allocation.size.cores).set("memory", allocation.size.memory).set("gpus", allocation.size.gpus);
    allocations.add(entry.set("since", Json::time(allocation.since)));
  }
  Json entry = Json::object().set("name", fleet.name).set("provider", fleet.source.kind);
  entry.set("max_workers", fleet.max_workers).set("removing", fleet.is_removed).set("submitted", fleet.last_serial);
  entry.set("failures", fleet.failures).set("retry_at", Json::time(fleet.failures > 0 ? fleet.retry_at : 0));
  return entry.set("note", fleet.note().empty() ? Json() : Json(fleet.note())).set("allocations", allocations);
}

void preview(const Fleet& fleet, const Arguments& arguments, Console& console) {
  net::Loop loop;
  const fleet::Want many{.needs = fleet::Size{.cores = 1}.resources(), .slots = INT32_MAX};
  fleet::Allocation allocation = allocation_for(fleet, many);
  allocation.size = {allocation.size.cores, fleet.largest.memory, fleet.largest.gpus};
  const std::string text = make_provider(loop, fleet.source)->preview(fleet.order(allocation));
  console.out(arguments.json() ? Json::object().set("command", text).line() : text);
}

Exit add(const Arguments& arguments, Console& console) {
  Stored stored{chosen_fleet(arguments)};
  if (arguments.has("--dry-run")) {
    preview(stored.fleet, arguments, console);
    return Exit::ok;
  }
  BagClient bag(arguments, console);
  if (fleets_in(bag, console).size() >= most_fleets) refuse("There are {} fleets, which is the limit.", most_fleets);
  if (!store(bag.session(), stored))
    refuse(R"(There is a fleet "{}" already. Remove it, or give this one another --name.)", stored.fleet.name);
  if (arguments.json()) console.out(fleet_json(stored.fleet).line());
  console.notice(fmt::format(R"(Added the fleet "{}". It starts workers when tasks wait{}.)", stored.fleet.name,
                             bag.has_daemon() ? "" : ", once there is a server: " + bag.hint("server")));
  return Exit::ok;
}

Exit list(const Arguments& arguments, Console& console) {
  if (arguments.has("WHICH")) refuse("taskbag fleet list takes no name.");
  std::vector<Stored> fleets;
  if (bag_exists(arguments)) {
    BagClient bag(arguments, console);
    fleets = fleets_in(bag, console);
  }
  Json all = Json::array();
  std::vector<Row> rows{{"NAME", "PROVIDER", "PENDING", "RUNNING", "STOPPING", "MAX", "SUBMITTED"}};
  std::string notes;
  for (const auto& [fleet, version] : fleets) {
    all.add(fleet_json(fleet));
    const std::size_t running = fleet.count(State::running) + fleet.count(State::draining);
    const std::size_t stopping = fleet.count(State::stopping);
    rows.push_back({fleet.name, fleet.source.kind, std::to_string(fleet.allocations.size() - running - stopping),
                    std::to_string(running), std::to_string(stopping),
                    fleet.is_removed ? "removing" : std::to_string(fleet.max_workers),
                    os::with_commas(fleet.last_serial)});
    if (!fleet.note().empty()) notes += fleet.note() + '\n';
  }
  console.out(arguments.json() ? Json::object().set("fleets", all).line() : table(rows) + notes);
  return Exit::ok;
}

Exit remove(const Arguments& arguments, Console& console) {
  const std::string name = arguments.text("WHICH");
  const Duration deadline = os::uptime() + arguments.duration("--timeout").value_or(2min);
  BagClient bag(with_bag(arguments), console);
  std::optional<Stored> stored = fleet_named(name, bag, console);
  if (!stored) refuse(R"(There is no fleet "{}". See: {})", printable(name), bag.hint("fleet list"));
  std::optional<fleet::Keeper> keeper;
  if (!bag.has_daemon()) {
    keeper.emplace(fleet::Keeper::Options{.address = bag_address(arguments),
                                          .only_removes = true,
                                          .on_notice = [&](const std::string& text) { console.notice(text); }});
  }
  for (const std::uint64_t id = stored->fleet.id; stored && stored->fleet.id == id;
       stored = fleet_named(name, bag, console)) {
    Fleet& fleet = stored->fleet;
    if (!std::exchange(fleet.is_removed, true)) {
      store(bag.session(), *stored);
    } else if (os::uptime() < deadline) {
      std::this_thread::sleep_for(100ms);
    } else if (!arguments.has("--force")) {
      console.notice(fmt::format("{} still to be stopped, which a server goes on with. To forget them, add --force. {}",
                                 os::counted(fleet.allocations.size(), "allocation"), fleet.note()));
      return Exit::not_ok;
    } else if (erase(bag.session(), *stored)) {
      for (const auto& left : fleet.allocations) console.notice(fleet.label(left) + " may be left. Stop it yourself.");
    }
  }
  arguments.json() ? console.out(Json::object().set("removed", name).line())
                   : console.notice(fmt::format(R"(Removed the fleet "{}".)", name));
  return Exit::ok;
}

Exit run(const Arguments& arguments, Console& console) {
  const std::string action = arguments.choice("ACTION", {"list", "add", "remove"});
  if (action != "remove") arguments.refuse_any({"--timeout", "--force"}, "is for taskbag fleet remove.");
  if (action == "add") return add(arguments, console);
  for (const Option& option : options_of_add()) arguments.refuse_any({option.key()}, "is for taskbag fleet add.");
  if (!arguments.program.empty()) refuse("What follows -- is for taskbag fleet add slurm.");
  return (action == "list" ? list : remove)(arguments, console);
}

}  // namespace

Command fleet_command() {
  std::vector<Option> options{{"ACTION", "add|list|remove", "remove stops its workers, which costs no task a retry"},
                              {"[WHICH]", "", "For add: slurm, command or local. For remove: the fleet's name"}};
  std::ranges::copy(options_of_add(), std::back_inserter(options));
  options.push_back({"--timeout", "D", "How long remove waits for the allocations to go (default: 2m)"});
  options.push_back({"--force", "", "After that time, forget those that are left"});
  return {"fleet",
          "Have workers started when tasks wait, by Slurm or by commands of yours\nWhat follows -- goes to sbatch.",
          options,
          R"(
  taskbag fleet add slurm --max-workers 20 --cores 32 --time-limit 4h -- --partition=short
  taskbag fleet add command --type large --cores 16 --start ./rent.sh --stop ./release.sh
  taskbag fleet add local --idle-timeout 10s
  taskbag fleet list
  taskbag fleet remove slurm)",
          run,
          true};
}

}  // namespace taskbag::cli
