#pragma once

#include <map>
#include <string>

#include "proto/model.pb.h"
#include "workflow/options.h"

// The options of a job, as the command line and the gateway both take them. Nothing here looks at this machine.
namespace taskbag::workflow {

inline constexpr std::int64_t most_units = 1'000'000;

using ResourceAmounts = std::map<std::string, std::int64_t>;

// From an option whose values are NAME[=N].
ResourceAmounts named_amounts(const Options& options, std::string_view key);
// What --cores, --memory, --gpus and --resource say.
ResourceAmounts resource_amounts(const Options& options);

// One that has only needs. Amounts of 0 are left out.
pb::Policy policy_needing(const ResourceAmounts& needs);
// For the tasks that say nothing else.
pb::Policy default_policy(const Options& options);
// All that holds for a whole job, but for its name, directory and environment.
pb::JobSpec job_settings(const Options& options);

}  // namespace taskbag::workflow
