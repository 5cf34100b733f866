#pragma once

#include "fleet/provider.h"

namespace taskbag::fleet {

// An allocation is a batch job of one node, whose name is its label.
std::unique_ptr<Provider> slurm_provider(net::Loop& loop, const Source& source);

// Throws `bad_input` for those that would keep a fleet from finding its allocations again.
void check_sbatch_arguments(const std::vector<std::string>& arguments);

// M, M:S, H:M:S, D-H, D-H:M or D-H:M:S. Nothing for the likes of UNLIMITED.
std::optional<Duration> parse_slurm_time(std::string_view text);

// The id of the Slurm job that this process is part of, or else empty.
std::string own_slurm_job();
// What is left of that job, if it has a limit. It blocks, and throws if Slurm does not tell.
std::optional<Duration> slurm_time_left();

}  // namespace taskbag::fleet
