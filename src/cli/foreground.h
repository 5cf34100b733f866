#pragma once

#include <string>
#include <vector>

#include "bag/id_set.h"
#include "cli/bag_client.h"
#include "cli/command.h"
#include "view/json.h"

namespace taskbag::cli {

// The options of a command that runs jobs in the foreground.
std::vector<Option> foreground_options();

struct ForegroundJob {
  std::uint64_t id = 0;
  bag::IdSet done_before;  // Their output is not printed again.
  bool is_live = false;    // It is one task with one attempt, so its output need not wait for its end.
};

// Says more after the jobs' reports, and may add to the JSON document.
using SumUp = std::function<void(const std::vector<pb::JobSummary>&, Json&)>;

struct Started {
  std::vector<ForegroundJob> jobs;
  std::string sequel;  // The command that continues them after Ctrl-C.
  bool may_have_webhooks = true;
  SumUp sum_up{};
};

// Starts jobs, shows their output and progress until they end, and then the report. The first Ctrl-C drains them, and
// the second stops them. One that comes during `start` takes effect after it, so that no job is left unattended.
Exit attend(const Arguments& arguments, Console& console, BagClient& bag, const std::function<Started()>& start);

// Prints the closing reports, and the JSON if it is asked for.
Exit conclude(const Arguments& arguments, Console& console, BagClient& bag, const std::vector<pb::JobSummary>& jobs,
              const SumUp& sum_up = {});

}  // namespace taskbag::cli
