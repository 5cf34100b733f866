#include "cli/resource_options.h"

#include "worker/worker.h"
#include "workflow/job_settings.h"

namespace taskbag::cli {

using bag::Resources;

void read_resources(const Arguments& arguments, Resources& resources) {
  for (const auto& [name, amount] : workflow::resource_amounts(arguments)) resources.set(name, amount);
}

Resources offered_resources(const Arguments& arguments) {
  Resources resources = worker::detect_resources();
  if (const auto slots = arguments.integer("--slots", 1, workflow::most_units)) resources.set(Resources::cores, *slots);
  for (const auto& [name, amount] : workflow::named_amounts(arguments, "--provide")) resources.set(name, amount);
  return resources;
}

}  // namespace taskbag::cli
