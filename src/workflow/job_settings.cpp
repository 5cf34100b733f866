#include "workflow/job_settings.h"

#include <algorithm>

#include "os/text.h"
#include "taskbag/limits.h"
#include "workflow/refusal.h"

namespace taskbag::workflow {

using namespace std::chrono_literals;

ResourceAmounts named_amounts(const Options& options, std::string_view key) {
  ResourceAmounts amounts;
  for (const std::string& entry : options.list(key)) {
    const std::string name = entry.substr(0, entry.find('='));
    const std::string amount = name == entry ? "1" : entry.substr(name.size() + 1);
    try {
      if (name.empty()) refuse("It has no name. Write it as licence=2.");
      amounts[name] = name == "memory" ? static_cast<std::int64_t>(os::parse_size(amount))
                                       : parse_integer(amount, name == "cores" ? 1 : 0, most_units);
    } catch (const Error& error) {
      refuse("{} {}: {}", options.label(key), entry, error.what());
    }
  }
  return amounts;
}

ResourceAmounts resource_amounts(const Options& options) {
  ResourceAmounts amounts = named_amounts(options, "--resource");
  if (const auto cores = options.integer("--cores", 1, most_units)) amounts.emplace("cores", *cores);
  if (const auto gpus = options.integer("--gpus", 0, most_units)) amounts.emplace("gpus", *gpus);
  if (const auto memory = options.size("--memory")) {
    if (*memory > 0 && *memory < MiB) {
      refuse("{} {} is less than 1M. Give a unit, as in 512M or 4G.", options.label("--memory"), *memory);
    }
    amounts.emplace("memory", static_cast<std::int64_t>(*memory));
  }
  return amounts;
}

pb::Policy policy_needing(const ResourceAmounts& needs) {
  pb::Policy policy;
  for (const auto& [name, amount] : needs) {
    if (amount == 0) continue;
    pb::Resource& need = *policy.add_needs();
    need.set_name(name);
    need.set_amount(amount);
  }
  return policy;
}

pb::Policy default_policy(const Options& options) {
  ResourceAmounts needs = resource_amounts(options);
  needs.emplace("cores", 1);
  pb::Policy policy = policy_needing(needs);
  policy.set_retries(options.integer("--retries", 0, limits::retries).value_or(0));
  policy.set_timeout(options.duration("--timeout", 1ms).value_or(0s).count());
  return policy;
}

pb::JobSpec job_settings(const Options& options) {
  pb::JobSpec spec;
  spec.set_priority(options.integer("--priority", INT32_MIN).value_or(0));
  spec.set_weight(options.real("--weight").value_or(1));
  if (spec.weight() == 0) refuse("{} must be more than 0.", options.label("--weight"));
  if (const auto start = options.time("--at")) spec.set_start_at(to_micros(*start));
  if (const auto expiry = options.time("--expires")) {
    if (*expiry <= from_micros(spec.start_at()) && options.has("--at")) {
      refuse("{} must be later than {}.", options.label("--expires"), options.label("--at"));
    }
    spec.set_expires_at(std::max<std::int64_t>(to_micros(*expiry), 1));
  }
  spec.set_on_worker(options.text("--on"));
  spec.set_max_running(options.integer("--slots", 1).value_or(0));
  spec.set_max_failures(options.integer("--max-failures", 1).value_or(0));
  spec.set_lifetime(options.duration("--lifetime", 1s).value_or(0s).count());
  if (const auto retries = options.integer("--timeout-retries", 0, limits::retries)) spec.set_timeout_retries(*retries);
  if (const auto retries = options.integer("--lost-retries", 0, limits::retries)) spec.set_lost_retries(*retries);
  return spec;
}

}  // namespace taskbag::workflow
