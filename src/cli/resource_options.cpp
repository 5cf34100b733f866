#include "cli/resource_options.h"

#include "os/text.h"
#include "worker/worker.h"

namespace taskbag::cli {

namespace {

using bag::Resources;

constexpr std::int64_t most_units = 1'000'000;

void read_named(const Arguments& arguments, std::string_view key, Resources& resources) {
  for (const std::string& entry : arguments.list(key)) {
    const std::string name = entry.substr(0, entry.find('='));
    const std::string amount = name == entry ? "1" : entry.substr(name.size() + 1);
    try {
      if (name.empty()) refuse("It has no name. Write it as licence=2.");
      resources.set(name, name == Resources::memory
                              ? static_cast<std::int64_t>(os::parse_size(amount))
                              : parse_integer(amount, name == Resources::cores ? 1 : 0, most_units));
    } catch (const Error& error) {
      refuse("{} {}: {}", key, entry, error.what());
    }
  }
}

}  // namespace

void read_resources(const Arguments& arguments, Resources& resources) {
  if (const auto cores = arguments.integer("--cores", 1, most_units)) resources.set(Resources::cores, *cores);
  if (const auto gpus = arguments.integer("--gpus", 0, most_units)) resources.set(Resources::gpus, *gpus);
  if (const auto memory = arguments.size("--memory")) {
    if (*memory > 0 && *memory < MiB) refuse("--memory {} is less than 1M. Give a unit, as in 512M or 4G.", *memory);
    resources.set(Resources::memory, static_cast<std::int64_t>(*memory));
  }
  read_named(arguments, "--resource", resources);
}

Resources offered_resources(const Arguments& arguments) {
  Resources resources = worker::detect_resources();
  if (const auto slots = arguments.integer("--slots", 1, most_units)) resources.set(Resources::cores, *slots);
  read_named(arguments, "--provide", resources);
  return resources;
}

}  // namespace taskbag::cli
