#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proto/model.pb.h"
#include "workflow/graph.h"
#include "workflow/staging.h"

namespace taskbag::workflow {

// A job that is checked and ready to submit. Drafting changes no file.
struct Draft {
  pb::JobSpec spec;
  std::vector<pb::Tasks> parts;  // Each about 512K at most, unless one task is larger. None if there are no tasks.
  std::vector<std::string> warnings;
  std::vector<StagedInput> staged_inputs;  // Pass these to stage_inputs() before the job is submitted.
};

// For a job that was written elsewhere, this machine's files mean nothing and are not looked at.
enum class Origin : std::uint8_t { here, elsewhere };

// Fills the spec's name, directory, policies and columns. The warnings include the graph's. A step's own needs, retries
// and timeout beat `defaults`. Under replay a task only sleeps, on one core, with the default retries and timeout.
Draft draft_workflow(const Graph& graph, const pb::Policy& defaults, std::optional<double> replay_scale,
                     Origin origin = Origin::here);

}  // namespace taskbag::workflow
